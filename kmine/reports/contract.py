"""A contract's flagged clauses, and the HTML page that shows them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from typing import Any

from jinja2 import Environment, StrictUndefined

Rows = Sequence[Mapping[str, Any]]
Runs = list[tuple[str, bool]]  # a text in pieces, each with whether it is highlighted

NOTICE = "This is a model's output, not legal advice. It can miss a clause or flag one wrongly."
TOS_CATEGORIES = {
    "A": "Arbitration",
    "CH": "Unilateral change",
    "CR": "Content removal",
    "LTD": "Limitation of liability",
    "TER": "Unilateral termination",
}


@dataclass
class Rationale:
    id: str
    score: float
    entry: Runs
    phrases: list[str]  # the clause's words that match the entry


@dataclass
class Finding:
    """A flagged clause. Clauses are numbered from 1."""

    number: int
    clause: Runs
    scores: dict[str, float]  # of its own categories
    rationales: list[Rationale]
    unexplained: list[str]  # categories that have no entry in the base


def runs(text: str, spans: Iterable[Sequence[int]]) -> Runs:
    """`text`, whole, cut where the union of the spans starts or ends."""
    marked = {index for start, end in spans for index in range(len(text))[start:end]}
    pieces = groupby(range(len(text)), marked.__contains__)
    return [("".join(text[index] for index in piece), is_marked) for is_marked, piece in pieces]


def quotes(text: str, spans: Iterable[Sequence[int]]) -> list[str]:
    """The marked phrases, without the punctuation at their ends, unless there is nothing else."""
    marked = [piece for piece, is_marked in runs(text, spans) if is_marked]
    return [trimmed for piece in marked if (trimmed := piece.strip(" ,.;:"))] or marked


def category_names(predictions: Rows) -> dict[str, str]:
    """What to call each label. Only ToS-100's five are spelled out: another model's "A" is not arbitration."""
    labels = {label: label for prediction in predictions for label in prediction["scores"]}
    return TOS_CATEGORIES if labels.keys() == TOS_CATEGORIES.keys() else labels


def findings(clauses: Sequence[str], predictions: Rows, entries: Rows) -> list[Finding]:
    names, texts = category_names(predictions), {str(entry["id"]): entry["text"] for entry in entries}
    return [
        Finding(
            number,
            runs(clause, prediction["highlight"]),
            {names[label]: prediction["scores"][label] for label in prediction["labels"]},
            [
                Rationale(
                    str(rationale["id"]),
                    rationale["score"],
                    runs(texts[str(rationale["id"])], rationale["entry_spans"]),
                    quotes(clause, rationale["text_spans"]),
                )
                for rationale in prediction["rationales"]
            ],
            [names[label] for label in prediction["labels_without_entries"]],
        )
        for number, (clause, prediction) in enumerate(zip(clauses, predictions, strict=True), 1)
        if prediction["labels"]
    ]


def summary(found: list[Finding], predictions: Rows) -> dict[str, list[int]]:
    """The flagged clauses' numbers for every category, the commonest first."""
    names = category_names(predictions).values()
    numbers = {name: [finding.number for finding in found if name in finding.scores] for name in names}
    return dict(sorted(numbers.items(), key=lambda item: -len(item[1])))


def headline(flagged: int, total: int) -> str:
    return f"{flagged:,} of {total:,} {'clause' if total == 1 else 'clauses'} flagged"


def contract_page(title: str, clauses: Sequence[str], predictions: Rows, entries: Rows) -> str:
    """One self-contained page, to be saved as UTF-8. `predictions` has one item a clause, from the pipeline."""
    found = findings(clauses, predictions, entries)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((files("kmine.reports") / "contract.html.jinja").read_text("utf-8"))
    page = template.render(
        title=title,
        headline=headline(len(found), len(clauses)),
        notice=NOTICE,
        total=len(clauses),
        summary=summary(found, predictions),
        findings=found,
        others=[(index + 1, clause) for index, clause in enumerate(clauses) if not predictions[index]["labels"]],
    )
    return page.encode(errors="replace").decode()  # a file name can hold surrogates, which UTF-8 cannot
