"""The encoded base, in blocks of like length, so that one long entry does not pad all the others."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .encoders import Words
from .knowledge import KnowledgeBase

TOKENS_A_BLOCK = 16_384


class EncodedBase(NamedTuple):
    blocks: list[Words]
    members: list[Tensor]  # each block's entries, by their place in the base

    def map(self, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> list[Tensor]:
        """Call `function(block, *its rows of each [M, ...] input)`, and join each [m, ...] result into [M, ...]."""
        pairs = zip(self.blocks, self.members, strict=True)
        results = [function(block, *(values[members] for values in inputs)) for block, members in pairs]
        order = torch.cat(self.members).argsort()
        return [
            torch.cat([F.pad(part, (0, parts[-1].shape[-1] - part.shape[-1])) for part in parts])[order]
            for parts in zip(*results, strict=True)
        ]


def encode_blocks(base: KnowledgeBase, read: Callable[..., Words], device: torch.device) -> EncodedBase:
    """The last block has the most words."""
    lengths, pending = base.attention_mask.sum(1), base.word_ids.amax(1).argsort(stable=True)
    encoded = EncodedBase([], [])
    while len(pending):
        sizes = lengths[pending].cummax(0).values * torch.arange(1, len(pending) + 1)
        count = max(1, int((sizes <= TOKENS_A_BLOCK).sum()))
        members, pending = pending[:count], pending[count:]
        columns = base.input_ids, base.attention_mask, base.word_ids
        encoded.blocks.append(read(*(ids[members, : lengths[members].max()].to(device) for ids in columns)))
        encoded.members.append(members.to(device))
    return encoded
