"""The default selector: a fixed share of the text, in phrases, divided among the entries that match it best.

Which entries match is read from the encoder's states. Where they match is read from word vectors and their
neighbours alone: a fine-tuned encoder spreads its verdict over all words, and would point at "to" and "the".
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .configuration_grounded_spp import GroundedSPPConfig
from .encoded_base import EncodedBase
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


def means(side: Words) -> tuple[Tensor, Tensor]:
    """The mean state and the mean word vector."""
    return mean_pool(side.states, side.valid[:, None])[:, 0], mean_pool(side.vectors, side.valid[:, None])[:, 0]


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

    def key(self, state: Tensor) -> Tensor:
        return F.normalize(state + CORRECTION_SCALE * self.correction(state), dim=-1)

    def word_scores(self, text: Words, entry_vectors: Tensor, entry_keys: Tensor) -> Tensor:
        """[B, M, T]: each word against the entry's words, and its window of three against the entry."""
        padded = F.pad(text.vectors, (0, 0, 1, 1))
        windows = self.window_key(F.gelu(self.window(torch.cat([padded[:, :-2], text.vectors, padded[:, 2:]], -1))))
        scores = VECTOR_SCALE * F.normalize(entry_vectors) @ text.vectors.mT + WINDOW_SCALE * entry_keys @ windows.mT
        return smooth(scores + WORD_SHIFT, text.valid[:, None])

    def text_side(self, scores: Tensor, valid: Tensor) -> Tensor:
        best = scores.amax(1, keepdim=True)
        kept = top_share(best, valid, self.config.word_share)
        return repair_empty((kept & (scores >= best - MARGIN)).to(scores.dtype), scores, kept)

    def entry_side(self, entries: Words, highlights: Tensor) -> tuple[Tensor, Tensor]:
        """The words most like each [m, B, E] mean vector of a highlight, and their mean state."""
        valid = entries.valid[:, None]
        mask = top_share(smooth(highlights @ entries.vectors.mT, valid), valid, self.config.word_share)
        return mask.to(highlights.dtype), mean_pool(entries.states, mask)

    def forward(self, text: Words, base: EncodedBase, bonus: Tensor) -> Pairs:
        valid, (entry_states, entry_vectors) = text.valid[:, None], base.map(means)
        entry_keys = self.key(entry_states)
        match = SENTENCE_SCALE * self.key(means(text)[0]) @ entry_keys.T + SENTENCE_SHIFT + bonus  # [B, M]
        words = self.word_scores(text, entry_vectors, entry_keys)
        scores = (words + match[..., None]).detach()
        if self.training:  # the predictor then sees many highlights of each rare positive
            scores = scores + self.config.highlight_noise * smooth(torch.randn_like(scores[:, :1]), valid)
        text_mask = self.text_side(scores, valid)
        entry_mask, v = base.map(self.entry_side, mean_pool(text.vectors, text_mask).transpose(0, 1))
        sides = mean_pool(text.states, text_mask), v.transpose(0, 1)
        links = two_logits(match) + self.comparer(*(COMPARER_SCALE * F.normalize(side, dim=-1) for side in sides))
        by_words = words.masked_fill(~valid, -1e4).logsumexp(-1) - valid.sum(-1).log()
        return Pairs(two_logits(scores), text_mask, entry_mask.transpose(0, 1), links, by_words)
