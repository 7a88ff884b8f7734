"""Wizard of Wikipedia (Dinan et al. 2019), from its original JSON or from its copy on the Hub."""

import re
from collections.abc import Iterator
from pathlib import Path

from kmine.data.download import Remote
from kmine.data.files import file_format, read_records
from kmine.data.schema import Conversion, DataError, Notes, Row, expecting
from kmine.data.turns import NO_KNOWLEDGE, Sentence, alternating, titled, turn

REMOTES = [
    Remote(
        "wizard_of_wikipedia.tgz",
        "http://parl.ai/downloads/wizard_of_wikipedia/wizard_of_wikipedia.tgz",
        "2a549627a83fea745efa2076a41d1c0078ad002ab2b54eae6a4e3d3d66ae24b7",
    )
]
SPLITS = ("train", "validation_seen", "validation_unseen", "test_seen", "test_unseen")


def read(source: Path, notes: Notes) -> Conversion:
    files = {} if source.is_dir() else {split_of(source) or "train": source}
    for path in sorted(source.rglob("*")):
        if file_format(path) in (".json", ".jsonl") and (split := split_of(path)):
            if split in files:
                raise DataError(f"{source}: both {files[split]} and {path} are {split}. Name a folder that holds one.")
            files[split] = path
    if not files:
        raise DataError(f"{source}: no train.json, test_random_split.json or the like. Name the unpacked archive.")
    return Conversion({split: read_file(files[split], notes) for split in SPLITS if split in files})


def split_of(path: Path) -> str | None:
    name = path.name.lower()
    if name.startswith(("valid", "test")):
        side = "unseen" if re.search("topic|unseen", name) else "seen"
        return f"{'test' if name.startswith('test') else 'validation'}_{side}"
    return "train" if name.startswith("train") else None


def read_file(path: Path, notes: Notes) -> Iterator[Row]:
    for number, (where, dialogue) in enumerate(read_records(path, (), notes)):
        with expecting("a Wizard of Wikipedia dialogue", where):
            yield from (hub_turns if "post" in dialogue else original_turns)(number, dialogue, notes)


def original_turns(number: int, dialogue: Row, notes: Notes) -> Iterator[Row]:
    topic, utterances = dialogue["chosen_topic"], dialogue["dialog"]
    history: list[tuple[str, str]] = []
    for index, utterance in enumerate(utterances):
        if "wizard" not in utterance["speaker"].lower():
            history.append(("user", utterance["text"] if history else f"{topic}\n{utterance['text']}"))
            continue
        history = history or [("user", topic)]
        passages = {topic: dialogue["chosen_topic_passage"]}
        for earlier in reversed(utterances[max(index - 2, 0) : index]):
            for retrieved in earlier["retrieved_passages"]:
                for title, sentences in retrieved.items():
                    passages.setdefault(title, sentences)
        pool = [(title, sentence.strip()) for title, sentences in passages.items() for sentence in sentences]
        yield from turn(f"{number}-{index // 2}", history, pool, utterance["text"], checked(utterance, pool), notes)
        history.append(("assistant", utterance["text"]))


def checked(utterance: Row, pool: list[Sentence]) -> list[Sentence]:
    """The sentence that the wizard used. The number in its key is unreliable, so it is matched by text."""
    key, text = next(iter((utterance.get("checked_sentence") or {}).items()), ("", NO_KNOWLEDGE))
    text = text.strip()
    holders = [title for title, sentence in pool if sentence == text]
    named = [*(utterance.get("checked_passage") or {}).values(), " ".join(key.split("_")[1:-1])]
    return [(next((title for title in [*named, *holders] if title in holders), ""), text)]


def hub_turns(number: int, dialogue: Row, notes: Notes) -> Iterator[Row]:
    history: list[str] = []
    columns = zip(*(dialogue[column] for column in ("post", "response", "knowledge", "labels")), strict=True)
    for index, (post, response, knowledge, label) in enumerate(columns):
        if label < 0:
            raise DataError(f"turn {index} has the gold index {label}. Use an unchanged copy of the corpus.")
        pool = [titled(line) for line in knowledge]
        history.append(post)
        yield from turn(f"{number}-{index}", alternating(history), pool, response, [pool[label]], notes)
        history.append(response)
