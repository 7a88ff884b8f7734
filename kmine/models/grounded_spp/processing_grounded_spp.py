import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedTokenizerBase, ProcessorMixin

from .knowledge import KnowledgeBase, code
from .word_vectors import word_tokenizer
from .words import split_words

MAX_CHARACTERS = 100_000
MAX_ENTRIES = 50_000
MAX_PADDED_BASE = 250_000_000  # entries x characters of the longest


def pad(rows: Sequence[Sequence[int]], value: int) -> Tensor:
    padded = np.full((len(rows), max(1, *map(len, rows))), value)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return torch.from_numpy(padded)


def label_name(label: Any) -> str | None:
    return None if label in (None, "") else str(label)


def label_code(label: str | int) -> int:
    """A name travels as its hash and the model looks it up, so the processor serves any `id2label`."""
    return code(label) if isinstance(label, str) else int(label)


class GroundedSPPProcessor(ProcessorMixin):
    """Turns rows into batches, and entries into a base.

    ```python
    processor = AutoProcessor.from_pretrained(repo, trust_remote_code=True)
    model.load_knowledge(processor.load_knowledge(entries))
    model(**processor.collate([{"text": "...", "labels": ["LTD"], "links": ["LTD-13"]}])).loss
    ```
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(tokenizer)
        self.positions: dict[str, int] | None = None
        self.fingerprint = 0

    @classmethod
    def from_backbone(cls, name: str, **settings: Any) -> "GroundedSPPProcessor":
        """`name` is a Transformers encoder or a file of word vectors. No model setting changes the processor."""
        if Path(name).is_file():
            return cls(word_tokenizer(name))
        return cls(AutoTokenizer.from_pretrained(name, add_prefix_space=True))

    def load_knowledge(self, entries: Iterable[Mapping[str, Any] | str], labels: Sequence[str] = ()) -> KnowledgeBase:
        """Tokenise a base for `model.load_knowledge`. From now on, links are encoded against it.

        If some entries serve `labels`, the others are left out.
        """
        if isinstance(entries, str | Path):
            raise TypeError("Pass the entries themselves, not a path: kmine.data.read_knowledge(path) reads a file.")
        rows = [{"text": entry} if isinstance(entry, str) else entry for entry in entries]
        if not 0 < len(rows) <= MAX_ENTRIES:
            raise ValueError(f"A knowledge base needs 1 to {MAX_ENTRIES:,} entries, and this one has {len(rows):,}.")
        base: list[dict[str, Any]] = [
            {"id": str(row.get("id", index)), "label": label_name(row.get("label")), "text": row.get("text")}
            for index, row in enumerate(rows)
        ]
        base = [entry for entry in base if labels and entry["label"] in (None, *labels)] or base
        longest = max(base, key=lambda entry: len(str(entry["text"])))
        if len(base) * len(str(longest["text"])) > MAX_PADDED_BASE:
            most = MAX_PADDED_BASE // len(base)
            raise ValueError(f"Entry {longest['id']!r} has over {most:,} characters, the limit in a base this large.")
        positions = {entry["id"]: index for index, entry in enumerate(base)}
        if repeated := [entry["id"] for index, entry in enumerate(base) if positions[entry["id"]] != index]:
            raise ValueError(f"Two entries have the id {repeated[0]!r}. Give each its own.")
        tokens = self.collate([{"id": entry["id"], "text": entry["text"]} for entry in base])
        self.positions, self.fingerprint = positions, code(base)
        marks = set(self.encode(string.punctuation)["input_ids"]) - set(self.tokenizer.all_special_ids)
        return KnowledgeBase(base, **tokens, fingerprint=self.fingerprint, marks=sorted(marks))

    def encode(self, row: Mapping[str, Any] | str) -> dict[str, Any]:
        """One row, under the model's argument names, which `Trainer` keeps. Nothing is cut."""
        row = {"text": row} if isinstance(row, str) else row
        text, name = row.get("text"), f"Row {row['id']!r}" if "id" in row else "A row"
        if isinstance(text, str) and len(text) > MAX_CHARACTERS:
            raise ValueError(f"{name} has over {MAX_CHARACTERS:,} characters. Split it into clauses.")
        if not isinstance(text, str) or not (words := split_words(text)[0]):
            raise ValueError(f"{name} has no `text`. For Trainer, map `processor.encode` over the dataset first.")
        tokens = self.tokenizer(words, is_split_into_words=True, verbose=False)
        encoded = {"input_ids": tokens["input_ids"], "word_ids": [-1 if i is None else i for i in tokens.word_ids()]}
        labels = row.get("labels") if row.get("label") is None else row["label"]
        if labels is None:
            return encoded
        encoded["labels"] = [label_code(label) for label in ([labels] if np.ndim(labels) == 0 else labels)]
        # -1 pads: a list that is never empty or null has the same column type in every row.
        encoded["labels"].append(-1)
        encoded["links"] = [*self.link_positions(row.get("links") or [], name), -1]
        encoded["knowledge_fingerprint"] = 0 if row.get("links") is None else self.fingerprint
        return encoded

    def link_positions(self, links: Sequence[str], name: str) -> list[int]:
        if links and self.positions is None:
            raise ValueError(f"{name} has links, but no base is loaded. Call `processor.load_knowledge(entries)`.")
        positions = self.positions or {}
        if unknown := [link for link in links if str(link) not in positions]:
            raise ValueError(f"{name} links to {unknown[0]!r}, which is not in the base. Add it, or drop the link.")
        return [positions[str(link)] for link in links]

    def collate(self, rows: Iterable[Mapping[str, Any] | str]) -> dict[str, Tensor]:
        """A batch from raw or encoded rows; also `Trainer`'s `data_collator`."""
        encoded = [row if isinstance(row, Mapping) and "input_ids" in row else self.encode(row) for row in rows]
        ids = pad([row["input_ids"] for row in encoded], -1)
        batch = {
            "input_ids": ids.masked_fill(ids < 0, self.tokenizer.pad_token_id or 0),
            "attention_mask": (ids >= 0).long(),
            "word_ids": pad([row["word_ids"] for row in encoded], -1),
        }
        labelled = [row.get("labels") is not None for row in encoded]
        if any(labelled) and not all(labelled):
            raise ValueError("Some rows of this batch have labels and some have none. Use `[]` for 'no label'.")
        if any(labelled):
            batch |= {key: pad([row[key] for row in encoded], -1) for key in ("labels", "links")}
            batch["knowledge_fingerprint"] = torch.tensor([int(row["knowledge_fingerprint"]) for row in encoded])
        return batch

    def __call__(self, rows: Any) -> dict[str, Tensor]:  # type: ignore[override]
        return self.collate([rows] if isinstance(rows, str | Mapping) else rows)
