"""The default selector: a fixed share of the text, in phrases, divided among the entries that match it best.

Which entries match is read from the encoder's states and shared words. Where they match is read from word vectors
and their neighbours alone: a fine-tuned encoder spreads its verdict over all words, and would point at "to" and "the".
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
CORRECTION_SCALE, COMPARER_SCALE, OVERLAP_SCALE = 0.3, 4.0, 20.0
OWN_WEIGHT = 3.0  # of a word's score, against 1 for each neighbour's
MARGIN = 0.5  # a kept word goes to every entry that scores it this near the best
MOST = 0.5  # the extra words raise a short text's share no further than this
NEAR = 0.5  # an entry's word is kept if it scores this share of the best


def smooth(scores: Tensor, valid: Tensor) -> Tensor:
    """Mix each word's score with its neighbours', so that the best words come in runs."""

    def blur(values: Tensor) -> Tensor:
        padded = F.pad(values, (1, 1))
        return OWN_WEIGHT * values + padded[..., :-2] + padded[..., 2:]

    weights = valid.to(scores.dtype)
    return blur(scores * weights) / blur(weights).clamp_min(1)


def spread(scores: Tensor, valid: Tensor) -> Tensor:
    """Each word gets the score of the best window that holds it, so that a window is kept whole."""
    return F.max_pool1d(scores.masked_fill(~valid, -1e4), 3, stride=1, padding=1)


def best_words(scores: Tensor, valid: Tensor, count: Tensor) -> Tensor:
    # Rounded, so that equal words tie, and the first wins, whatever the batch.
    order = (
        (scores.float() * 1024).round().masked_fill(~valid, -torch.inf).argsort(dim=-1, descending=True, stable=True)
    )
    best = torch.arange(scores.shape[-1], device=scores.device) < count
    return torch.zeros_like(scores, dtype=torch.bool).scatter(-1, order, best.expand_as(order)) & valid


def attach_marks(own: Tensor, marks: Tensor) -> Tensor:
    """A punctuation mark goes to the entries that have a word beside it, if any has. The union stays the same."""
    words = F.pad(own & ~marks, (1, 1))
    beside = words[..., :-2] | words[..., 2:]
    return torch.where(marks & beside.any(1, keepdim=True), beside, own)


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

    def budget(self, valid: Tensor) -> Tensor:
        """How many words to keep. It depends on the length alone, so the count says nothing of the label."""
        length, share = valid.sum(-1, keepdim=True), self.config.word_share
        return torch.minimum(self.config.extra_words + share * length, max(share, MOST) * length)

    def word_scores(self, text: Words, entry_vectors: Tensor, entry_keys: Tensor) -> tuple[Tensor, Tensor]:
        """Two [B, M, T]: each word against the entry's words, and its window of three against the entry."""
        padded = F.pad(text.vectors, (0, 0, 1, 1))
        windows = self.window_key(F.gelu(self.window(torch.cat([padded[:, :-2], text.vectors, padded[:, 2:]], -1))))
        alone = VECTOR_SCALE * F.normalize(entry_vectors) @ text.vectors.mT + WORD_SHIFT
        return alone, WINDOW_SCALE * entry_keys @ windows.mT

    def text_side(self, scores: Tensor, text: Words) -> Tensor:
        best, valid = scores.amax(1, keepdim=True), text.valid[:, None]
        kept = best_words(best, valid, self.budget(valid))
        own = attach_marks(kept & (scores >= best - MARGIN), kept & (text.rarity == 0)[:, None])
        telling = scores + 2 * text.rarity.clamp_min(1e-9).log()[:, None]  # a pair's only word should not be "the"
        return repair_empty(own.to(scores.dtype), telling, kept)

    def entry_side(self, entries: Words, highlights: Tensor) -> tuple[Tensor, Tensor]:
        """The words most like each [m, B, E] mean vector of a highlight, and their mean state."""
        valid = entries.valid[:, None]
        scores = smooth(highlights @ entries.vectors.mT * entries.rarity[:, None], valid)
        best = scores.masked_fill(~valid, -torch.inf).amax(-1, keepdim=True)
        mask = best_words(scores, valid & (scores >= torch.minimum(best, NEAR * best)), self.budget(valid))
        return mask.to(highlights.dtype), mean_pool(entries.states, mask)

    def forward(self, text: Words, base: EncodedBase, prior: Tensor) -> Pairs:
        valid, (entry_states, entry_vectors) = text.valid[:, None], base.map(means)
        entry_keys = self.key(entry_states)
        match = SENTENCE_SCALE * self.key(means(text)[0]) @ entry_keys.T + SENTENCE_SHIFT + prior  # [B, M]
        alone, windows = self.word_scores(text, entry_vectors, entry_keys)
        scores = (smooth(alone + spread(windows, valid), valid) + match[..., None]).detach()
        if self.training:  # the predictor then sees many highlights of each rare positive
            scores = scores + self.config.highlight_noise * smooth(torch.randn_like(scores[:, :1]), valid)
        text_mask = self.text_side(scores, text)
        highlights = mean_pool(text.vectors * text.rarity[..., None], text_mask)
        entry_mask, v = base.map(self.entry_side, highlights.transpose(0, 1))
        sides = mean_pool(text.states, text_mask), v.transpose(0, 1)
        links = two_logits(match) + self.comparer(*(COMPARER_SCALE * F.normalize(side, dim=-1) for side in sides))
        by_words = smooth(alone + windows, valid).masked_fill(~valid, -1e4).logsumexp(-1) - valid.sum(-1).log()
        return Pairs(two_logits(scores), text_mask, entry_mask.transpose(0, 1), links, by_words)
