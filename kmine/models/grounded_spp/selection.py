"""The published selector: a highlight on each side of every (text, entry) pair, and the pair's score."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .configuration_grounded_spp import GroundedSPPConfig
from .encoded_base import EncodedBase
from .encoders import Words

Pool = Callable[[Tensor, Tensor], Tensor]


class Pairs(NamedTuple):
    word_logits: Tensor  # [B, M, T, 2]
    text_mask: Tensor  # [B, M, T]
    entry_mask: Tensor  # [B, M, E]
    link_logits: Tensor  # [B, M, 2]
    word_match: Any = None  # [B, M], the phrase selector's link scores from its word scores alone


def margin(logits: Tensor) -> Tensor:
    return logits[..., 1] - logits[..., 0]


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """The value of `hard` with the gradient of `soft`."""
    return hard.to(soft.dtype) + (soft - soft.detach())


def hard_gumbel(logits: Tensor, temperature: float, sample: bool) -> Tensor:
    """[..., 2] -> [...]: sampled in training, the argmax in evaluation."""
    if sample:
        return F.gumbel_softmax(logits, tau=temperature, hard=True)[..., 1]
    return (margin(logits) > 0).to(logits.dtype)


def repair_empty(mask: Tensor, scores: Tensor, allowed: Tensor) -> Tensor:
    """An empty highlight keeps the best of the allowed words."""
    best = torch.zeros_like(mask).scatter(-1, scores.masked_fill(~allowed, -torch.inf).argmax(-1, keepdim=True), 1)
    return torch.where((mask > 0.5).any(-1, keepdim=True), mask, straight_through(best, scores.sigmoid()) * allowed)


class EntailmentComparer(nn.Module):
    """An MLP over [u; v; u - v; u * v]."""

    def __init__(self, size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(4 * size, hidden_size)
        self.output = nn.Linear(hidden_size, 2)

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        """Two [B, M, D] -> [B, M, 2], a block of entries at a time to bound memory."""
        blocks = zip(u.split(256, 1), v.split(256, 1), strict=True)
        return torch.cat([self.output(F.gelu(self.hidden(torch.cat([u, v, u - v, u * v], -1)))) for u, v in blocks], 1)


class PublishedSelector(nn.Module):
    """One linear layer over [word; the other side, pooled], for both sides."""

    def __init__(self, config: GroundedSPPConfig, size: int, pool: Pool) -> None:
        super().__init__()
        self.temperature, self.pool = config.gumbel_temperature, pool
        # The two halves of that layer, so that the [B, M, T, 2D] concatenation is never built.
        self.word = nn.Linear(size, 2)
        self.other = nn.Linear(size, 2, bias=False)
        self.comparer = EntailmentComparer(size, config.comparer_size)

    def whole(self, side: Words) -> tuple[Tensor]:
        return (self.pool(side.states, side.valid[:, None])[:, 0],)

    def select(self, side: Words, others: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[N, T, D] against [N', D] -> the [N, N', T] highlight, its pooled states and its logits."""
        logits, valid = self.word(side.states)[:, None] + self.other(others)[:, None], side.valid[:, None]
        mask = hard_gumbel(logits, self.temperature, self.training) * valid
        mask = repair_empty(mask, margin(logits) / self.temperature, valid)
        return mask, self.pool(side.states, mask), logits

    def forward(self, text: Words, base: EncodedBase) -> Pairs:
        [texts], [entries] = self.whole(text), base.map(self.whole)
        text_mask, u, logits = self.select(text, entries)
        entry_mask, v = (side.transpose(0, 1) for side in base.map(lambda block: self.select(block, texts)[:2]))
        return Pairs(logits, text_mask, entry_mask, self.comparer(u, v))
