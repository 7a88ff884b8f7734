"""Holl-E (Moghe et al. 2018), as sentences after Kim et al. 2020, with pools that never depend on the label."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmine.data import fields
from kmine.data.download import Remote, find
from kmine.data.files import read_text
from kmine.data.schema import Conversion, DataError, Notes, Row, expecting
from kmine.data.sentences import split_sentences
from kmine.data.turns import alternating, turn

DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
REFERENCES = "multi_reference_test.json"
REMOTES = [
    Remote("train_data.json", DRIVE + "1XLrXU2_64FBVt3-3UwdprdyAGXOIc8ID"),
    Remote("test_data.json", DRIVE + "1hSGhG0HyZSvwU855R4FsnDRqxLursPmi"),
    Remote(REFERENCES, DRIVE + "1BIQ8VbXdndRSDaCkPEruaVv_8WegWeok"),
]
FILES = {"train": "train_data.json", "validation": "dev_data.json", "test": "test_data.json"}
FACTS = ("box_office", "taglines", "awards", "similar_movies")
PLOT, REVIEW, COMMENTS, FACT_TABLE, NONE = range(5)
References = dict[str, list[tuple[str, str]]]  # (response, span) pairs by "ts_<chat>_<turn with knowledge>"


def read(source: Path, notes: Notes) -> Conversion:
    files = {split: path for split, name in FILES.items() if (path := find(source, f"main_data/{name}", name))}
    if not files:
        raise DataError(f"{source}: none of {', '.join(FILES.values())}. Name the folder that holds main_data.")
    splits = {split: read_chats(path, notes) for split, path in files.items()}
    beside = source.parent if source.name == "main_data" else source
    if "test" in files and (path := find(source, REFERENCES) or find(beside, REFERENCES)):
        splits["test_multi_reference"] = read_chats(files["test"], notes, read_references(path))
    return Conversion(splits)


def read_json(path: Path) -> Any:
    text = read_text(path)
    with expecting("JSON", path):
        return json.loads(text)  # the standard parser, which accepts NaN


def read_references(path: Path) -> References:
    content = read_json(path)
    with expecting("Holl-E's multi-reference file", path):
        return {
            key: list(zip(answers["responses"], map(str, answers["spans"]), strict=True))
            for key, answers in content.items()
        }


def read_chats(path: Path, notes: Notes, references: References | None = None) -> Iterator[Row]:
    losses = notes if references is None else Notes()  # the single-reference pass counts these turns' losses
    for number, chat in enumerate(read_json(path)):
        with expecting("a Holl-E chat", f"{path}, row {number + 1}"):
            if "chat" not in chat and "query" in chat:
                raise DataError("this is raw_data, with one row a turn. Use the file of this name in main_data.")
            yield from chat_turns(number, chat, references or {}, losses)
    notes["multi-reference answers that match no test turn"] += len(references or {})


def chat_turns(number: int, chat: Row, references: References, notes: Notes) -> Iterator[Row]:
    """The chat's turns. Each takes its further answers out of `references`."""
    sources, title = candidates(chat["documents"]), str(chat["movie_name"])
    everything = [text for source in sources for text in source]
    pool = [(title, text) for text in everything]
    utterances, grounded = [str(text) for text in chat["chat"]], 0
    notes["closing utterances dropped for lack of a reply"] += len(utterances) % 2
    for index in range(1, len(utterances), 2):
        response, label = utterances[index], int(chat["labels"][index])
        used, further = [], []
        if label != NONE:
            used = match(str(chat["spans"][index]), response, sources[label] or everything)
            further = references.pop(f"ts_{number}_{grounded}", [])
            grounded += 1
        history = alternating(utterances[:index])
        for row in turn(f"{number}-{index // 2}", history, pool, response, [(title, text) for text in used], notes):
            if further:
                golds = {text for reply, span in further for text in match(span, reply, everything)} | set(used)
                row["gold"] = [place for place, document in enumerate(row["documents"]) if document["text"] in golds]
                row["references"] = fields.distinct(text for text, _ in further if text.strip() and text != response)
            yield row


def candidates(documents: Row) -> list[list[str]]:
    """The pool, by source: plot, review, comments, fact table."""
    table = documents.get("fact_table") or {}
    facts = [fact for key in FACTS for fact in (table[key] if isinstance(table.get(key), list) else [table.get(key)])]
    sources = [split_sentences(documents["plot"]), split_sentences(documents["review"]), documents["comments"], facts]
    return [[fields.text(item, "a fact").strip() for item in source if not fields.is_blank(item)] for source in sources]


def match(span: str, response: str, sentences: list[str]) -> list[str]:
    """The sentences that a span was copied from."""
    wanted, plain = words(span), [words(sentence) for sentence in sentences]
    around = [index for index, text in enumerate(plain) if wanted.strip() and wanted in text]
    inside = [index for index, text in enumerate(plain) if text.strip() and text in wanted]
    if len(around) == 1:
        return [sentences[around[0]]]
    if inside and inside[-1] - inside[0] == len(inside) - 1:
        return [sentences[index] for index in inside]
    for target in (wanted, words(response)):
        scores = [word_set_f1(target, text) for text in plain]
        if any(scores):
            break
    return [sentences[scores.index(max(scores))]] if sentences else []


def words(text: str) -> str:
    """Lower case without punctuation, and padded so that `in` matches whole words."""
    plain = re.sub(r"[^\w\s]", "", text.lower())
    return f" {' '.join(plain.split())} "


def word_set_f1(first: str, second: str) -> float:
    a, b = set(first.split()), set(second.split())
    return 2 * len(a & b) / (len(a) + len(b) or 1)
