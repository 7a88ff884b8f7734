"""Results in the terminal, where users' text is never markup or an escape code."""

import re
from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kmine.reports.contract import NOTICE, Rows, Runs, findings, headline, summary

BREAKS = re.compile(r"[\r\v\f\x85\u2028\u2029]")
# Control codes but tab and newline, the codes that reverse the text's direction, and surrogates.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
HIGHLIGHT = "bold underline"


def plain(text: str) -> str:
    """Text that cannot steer a terminal. One character replaces one, so offsets hold and a stream may be cut anywhere.

    Rich still reads markup in a `str`: print the result as `Text(plain(text))`.
    """
    return CONTROLS.sub("\N{REPLACEMENT CHARACTER}", BREAKS.sub(" ", text))


def print_contract(clauses: Sequence[str], predictions: Rows, entries: Rows) -> None:
    """Print the flagged clauses. Where there are no styles, as in a pipe, highlights stand in [[brackets]]."""
    console, found = Console(), findings(clauses, predictions, entries)
    styled = console.color_system is not None

    def show(indent: int, *parts: tuple[str, str]) -> None:
        line = Text.assemble(*((one_line(text, console.encoding), style) for text, style in parts))
        if console.is_terminal:
            console.print(Padding.indent(line, indent))
        else:  # unwrapped, for grep
            console.print(Text(" " * indent) + line, soft_wrap=True)

    show(0, (headline(len(found), len(clauses)), "bold"))
    for name, numbers in summary(found, predictions).items():
        if numbers:
            show(2, (f"{name}: {len(numbers):,}", ""))
    for finding in found:
        console.line()
        scores = ", ".join(f"{name} ({score:.2f})" for name, score in finding.scores.items())
        show(0, (f"Clause {finding.number}: ", "bold"), (scores, "bold red"))
        show(2, *highlighted(finding.clause, styled))
        for rationale in finding.rationales:
            show(4, (f"{rationale.id} ({rationale.score:.2f}): ", "cyan"), *highlighted(rationale.entry, styled))
            if rationale.phrases:
                show(6, ("matches " + ", ".join(f'"{phrase}"' for phrase in rationale.phrases), "dim"))
        for name in finding.unexplained:
            show(4, (f"No rationale for {name}: the knowledge base has no entry for it.", "italic"))
        if not finding.rationales and not finding.unexplained:
            show(4, ("The model named no rationale.", "italic"))
    console.line()
    show(0, (NOTICE, "dim"))


def highlighted(runs: Runs, styled: bool) -> list[tuple[str, str]]:
    if styled:
        return [(text, HIGHLIGHT if is_marked else "") for text, is_marked in runs]
    # The text's own double brackets are spaced out, so that they cannot pass for a highlight.
    spaced = [(re.sub(r"([\[\]])(?=\1)", r"\1 ", text), is_marked) for text, is_marked in runs]
    return [(f"[[{text}]]" if is_marked else text, "") for text, is_marked in spaced]


def one_line(text: str, encoding: str) -> str:
    return re.sub(r"[\t\n]", " ", plain(text)).encode(encoding, "replace").decode(encoding)
