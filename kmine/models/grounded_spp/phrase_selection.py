"""The default selector: a fixed share of the text, in phrases, divided among the entries that match it best.

Which entries match is read from the encoder's states. Where they match is read from word vectors and their
neighbours alone: a fine-tuned encoder spreads its verdict over all words, and would point at "to" and "the".
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .configuration_grounded_spp import GroundedSPPConfig
from .encoders import Words, mean_pool
from .selection import EntailmentComparer, Pairs, repair_empty

# Each score is scaled and shifted so that, untrained, it is a usable logit that says "rarely".
SENTENCE_SCALE, SENTENCE_SHIFT = 15.0, -11.0
VECTOR_SCALE, WINDOW_SCALE, WORD_SHIFT = 0.5, 3.0, -6.0
CORRECTION_SCALE, COMPARER_SCALE = 0.3, 4.0
OWN_WEIGHT = 3.0  # of a word's score, against 1 for each neighbour's
MARGIN = 0.5  # a kept word goes to every entry that scores it this near the best


def smooth(scores: Tensor, valid: Tensor) -> Tensor:
    """Mix each word's score with its neighbours', so that the best words come in runs."""

    def blur(values: Tensor) -> Tensor:
        padded = F.pad(values, (1, 1))
        return OWN_WEIGHT * values + padded[..., :-2] + padded[..., 2:]

    weights = valid.to(scores.dtype)
    return blur(scores * weights) / blur(weights).clamp_min(1)


def top_share(scores: Tensor, valid: Tensor, share: float) -> Tensor:
    """The best words. How many depends on the length alone, so the count says nothing of the label."""
    # Rounded, so that equal words tie, and the first wins, whatever the batch.
    order = (
        (scores.float() * 1024).round().masked_fill(~valid, -torch.inf).argsort(dim=-1, descending=True, stable=True)
    )
    best = torch.arange(scores.shape[-1], device=scores.device) < valid.sum(-1, keepdim=True) * share
    return torch.zeros_like(scores, dtype=torch.bool).scatter(-1, order, best.expand_as(order))


def whole(states: Tensor, valid: Tensor) -> Tensor:
    return mean_pool(states, valid[:, None])[:, 0]


def two_logits(margin: Tensor) -> Tensor:
    return torch.stack([torch.zeros_like(margin), margin], -1)


class PhraseSelector(nn.Module):
    def __init__(self, config: GroundedSPPConfig, size: int, vector_size: int) -> None:
        super().__init__()
        self.config = config
        self.correction = nn.Linear(size, size)
        self.window = nn.Linear(3 * vector_size, config.comparer_size)
        self.window_key = nn.Linear(config.comparer_size, size)
        self.comparer = EntailmentComparer(size, config.comparer_size)

    def start_as_cosines(self) -> None:
        for layer in (self.correction, self.window_key, self.comparer.output):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def key(self, side: Words) -> Tensor:
        pooled = whole(side.states, side.valid)
        return F.normalize(pooled + CORRECTION_SCALE * self.correction(pooled), dim=-1)

    def word_scores(self, text: Words, base: Words, entry_keys: Tensor) -> Tensor:
        """[B, M, T]: each word against the entry's words, and its window of three against the entry."""
        padded = F.pad(text.vectors, (0, 0, 1, 1))
        windows = self.window_key(F.gelu(self.window(torch.cat([padded[:, :-2], text.vectors, padded[:, 2:]], -1))))
        entry_vectors = F.normalize(whole(base.vectors, base.valid), dim=-1)
        scores = VECTOR_SCALE * entry_vectors @ text.vectors.mT + WINDOW_SCALE * entry_keys @ windows.mT
        return smooth(scores + WORD_SHIFT, text.valid[:, None])

    def forward(self, text: Words, base: Words, bonus: Tensor) -> Pairs:
        share, valid, entry_valid, entry_keys = (
            self.config.word_share,
            text.valid[:, None],
            base.valid[:, None],
            self.key(base),
        )
        match = SENTENCE_SCALE * self.key(text) @ entry_keys.T + SENTENCE_SHIFT + bonus  # [B, M]
        words = self.word_scores(text, base, entry_keys)
        scores = (words + match[..., None]).detach()
        if self.training:  # the predictor then sees many highlights of each rare positive
            scores = scores + self.config.highlight_noise * smooth(torch.randn_like(scores[:, :1]), valid)
        best = scores.amax(1, keepdim=True)
        kept = top_share(best, valid, share)
        text_mask = repair_empty((kept & (scores >= best - MARGIN)).to(scores.dtype), scores, kept)
        entry_scores = mean_pool(text.vectors, text_mask).transpose(0, 1) @ base.vectors.mT  # [M, B, E]
        entry_mask = top_share(smooth(entry_scores, entry_valid), entry_valid, share).to(scores.dtype)
        u, v = mean_pool(text.states, text_mask), mean_pool(base.states, entry_mask).transpose(0, 1)
        links = two_logits(match) + self.comparer(*(COMPARER_SCALE * F.normalize(side, dim=-1) for side in (u, v)))
        by_words = words.masked_fill(~valid, -1e4).logsumexp(-1) - valid.sum(-1).log()
        return Pairs(two_logits(scores), text_mask, entry_mask.transpose(0, 1), links, by_words)
