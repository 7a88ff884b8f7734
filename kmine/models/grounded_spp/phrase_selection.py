"""The default selector: a fixed share of the text, in phrases, divided among the entries that match it best."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .configuration_grounded_spp import GroundedSPPConfig
from .encoders import Words, mean_pool
from .selection import EntailmentComparer, Pairs, repair_empty, straight_through

import os, json
X = json.loads(os.environ.get("X", "{}"))
SCALE = X.get("scale", 15.0)  # cosines -> logits
OFFSET = X.get("offset", 10.0)


def smooth(scores: Tensor, valid: Tensor) -> Tensor:
    """Mix each word's score with its neighbours', so that the best words come in runs."""

    def blur(values: Tensor) -> Tensor:
        padded = F.pad(values, (1, 1))
        return X.get("centre", 1.5) * values + padded[..., :-2] + padded[..., 2:]

    if X.get("nosmooth"): return scores
    weights = valid.to(scores.dtype)
    return blur(scores * weights) / blur(weights).clamp_min(1)


def top_share(scores: Tensor, valid: Tensor, share: float) -> Tensor:
    """The best words. How many depends on the length alone, so the count says nothing of the label."""
    order = scores.masked_fill(~valid, -torch.inf).argsort(dim=-1, descending=True, stable=True)
    best = torch.arange(scores.shape[-1], device=scores.device) < valid.sum(-1, keepdim=True) * share
    return torch.zeros_like(scores, dtype=torch.bool).scatter(-1, order, best.expand_as(order))


class PhraseSelector(nn.Module):
    """Scores a word by its cosine with the other side, after a learned correction that both sides share."""

    def __init__(self, config: GroundedSPPConfig, size: int) -> None:
        super().__init__()
        self.share = config.word_share
        self.correction = nn.Linear(size, size)
        self.comparer = EntailmentComparer(size, config.comparer_size)

    def key(self, states: Tensor) -> Tensor:
        return F.normalize(states + self.correction(states) * X.get("corr", 1), dim=-1)

    def forward(self, text: Words, base: Words) -> Pairs:
        entries = self.key(mean_pool(base.states, base.valid[:, None])[:, 0])  # [M, D]
        words, valid = self.key(text.states), text.valid[:, None]
        scores = smooth(SCALE * entries @ words.mT - OFFSET, valid)  # [B, M, T]
        best = scores.amax(1, keepdim=True)
        union = top_share(best, valid, self.share)
        text_mask = repair_empty((union & (scores >= best - X.get("margin", 1.0))).to(scores.dtype), scores.detach(), union)
        if X.get("st", 1):
            text_mask = straight_through(text_mask, scores.sigmoid() * text_mask)
        u = mean_pool(words, text_mask)
        # The key of u, taken back through the correction, meets the base's words without a pass over them.
        entry_scores = smooth(u.detach().transpose(0, 1) @ base.states.mT, base.valid[:, None])  # [M, B, E]
        entry_mask = top_share(entry_scores, base.valid[:, None], self.share).to(scores.dtype)
        pool = X.get("pool", "lse")
        if pool == "lse":
            match = scores.masked_fill(~valid, -1e4).logsumexp(-1) - valid.sum(-1).log()
        elif pool == "union":
            match = (scores * union).sum(-1) / union.sum(-1)
        logits = torch.stack([torch.zeros_like(match), match], -1)
        if X.get("cmp", 1):
            v = F.normalize(mean_pool(base.states, entry_mask).transpose(0, 1), dim=-1)
            logits = logits + self.comparer(u * 4, v * 4) * X.get("cmp", 1)
        return Pairs(torch.stack([torch.zeros_like(scores), scores], -1), text_mask, entry_mask.transpose(0, 1), logits)
