"""The tokenised knowledge base, and the codes by which a batch names its base and its labels."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor

from .words import split_words

FIRST_CODE = 2**32  # a smaller number is a class index


def code(value: Any) -> int:
    """A stable hash that a tensor, and a JSON reader, holds exactly."""
    return FIRST_CODE + int.from_bytes(hashlib.blake2b(json.dumps(value).encode(), digest_size=6).digest())


@dataclass(frozen=True, repr=False, eq=False)
class KnowledgeBase:
    """What `GroundedSPPProcessor.load_knowledge` returns. Not a module, so it never enters a state dict."""

    entries: list[dict[str, Any]]  # id, label, text
    input_ids: Tensor  # [M, S]
    attention_mask: Tensor  # [M, S]
    word_ids: Tensor  # [M, S]
    fingerprint: int
    marks: list[int]  # the ids of punctuation

    def entry_codes(self) -> list[int]:
        return [code(split_words(entry["text"])[0]) for entry in self.entries]

    def rarity(self, vocabulary: int) -> Tensor:
        """[V]: 1 for a token that the base uses at most once, a half for a hundredth of it, 0 for punctuation."""
        counts = self.input_ids[self.word_ids >= 0].bincount(minlength=vocabulary)
        rarity = 1 / (1 + 100 * (counts - 1).clamp_min(0) / counts.sum().clamp_min(1))
        return rarity.index_fill(0, torch.tensor(self.marks, dtype=torch.long), 0)

    def explains(self, labels: list[str]) -> Tensor:
        """[M, C]: the labels that each entry can be a rationale of. An entry without a label serves them all."""
        return torch.tensor([[entry["label"] in (label, None) for label in labels] for entry in self.entries])


def recorded_knowledge(source: Mapping[str, str] | None) -> list[dict[str, Any]]:
    """The base of the Hub dataset that a checkpoint's `knowledge_source` names."""
    if not source:
        raise ValueError(
            "A checkpoint never holds its knowledge base, and this one names no dataset to fetch it from. "
            "Pass `knowledge=entries` to the pipeline, or `--knowledge FILE` to the command."
        )
    path = hf_hub_download(source["dataset"], "knowledge.jsonl", repo_type="dataset", revision=source["revision"])
    return [json.loads(line) for line in Path(path).read_bytes().splitlines() if line.strip()]
