"""The two backbones. Each turns subwords into states, and pools states under many masks at once."""

import bisect
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import AutoConfig, AutoModel

from .configuration_grounded_spp import GroundedSPPConfig
from .cpu_linear import cpu_linear

TOKENS_A_CALL = {"cpu": 1536}  # a CPU is fastest while the activations fit its cache


class Words(NamedTuple):
    states: Tensor  # [N, T, D]
    valid: Tensor  # [N, T]
    vectors: Any = None  # [N, T, E], word vectors without context
    rarity: Any = None  # [N, T], near 0 for the words that the base uses most, and 0 for punctuation


def to_words(states: Tensor, word_ids: Tensor) -> Words:
    """A word's state is the mean of its subwords'. Special tokens and padding have word id -1."""
    slots, width = word_ids + 1, int(word_ids.max()) + 2
    counts = states.new_zeros(len(states), width).scatter_add(1, slots, torch.ones_like(states[..., 0]))[:, 1:]
    slots = slots + width * torch.arange(len(states), device=states.device)[:, None]
    sums = states.new_zeros(len(states) * width, states.shape[-1]).index_add(0, slots.flatten(), states.flatten(0, 1))
    return Words(sums.unflatten(0, (-1, width))[:, 1:] / counts.clamp_min(1)[..., None], counts > 0)


def mean_pool(states: Tensor, masks: Tensor) -> Tensor:
    """[N, T, D] under [N, M, T] -> [N, M, D]."""
    masks = masks.to(states.dtype)
    return masks @ states / masks.sum(-1, keepdim=True).clamp_min(0.5)  # at 1, one word would lose its gradient


def max_pool(states: Tensor, masks: Tensor) -> Tensor:
    """[N, T, D] under [N, M, T] -> [N, M, D], without a copy of the states for each mask."""
    kept = masks > 0.5
    row, _, word = kept.nonzero(as_tuple=True)
    counts = kept.sum(-1).flatten()
    pooled = F.embedding_bag(row * states.shape[1] + word, states.flatten(0, 1), counts.cumsum(0) - counts, mode="max")
    return pooled.unflatten(0, masks.shape[:2])


class Standardiser(nn.Module):
    """Centres and scales word vectors by the statistics of the table that the model started from."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.centre, self.spread = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(()))

    def fit(self, table: Tensor) -> None:
        self.centre.copy_(table.mean(0))
        self.spread.copy_((table - self.centre).std())

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / self.spread


class Recurrent(nn.Module):
    def __init__(self, vector_size: int, gru_size: int) -> None:
        super().__init__()
        self.size = 2 * gru_size
        self.gru = nn.GRU(vector_size, gru_size, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(self.size)

    def states(self, vectors: Tensor, attention_mask: Tensor) -> Tensor:
        lengths = attention_mask.sum(1).clamp_min(1).cpu()
        self.gru.train(torch.is_grad_enabled())  # cuDNN gives gradients only in this mode; there is no dropout
        states, _ = self.gru(pack_padded_sequence(vectors, lengths, batch_first=True, enforce_sorted=False))
        return self.norm(pad_packed_sequence(states, batch_first=True, total_length=vectors.shape[1])[0])


class GRUEncoder(Recurrent):
    pool = staticmethod(max_pool)

    def __init__(self, config: GroundedSPPConfig) -> None:
        super().__init__(config.embedding_size, config.gru_size)
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)

    def get_input_embeddings(self) -> nn.Module:
        return self.embedding

    def forward(self, input_ids: Tensor, attention_mask: Tensor, keep: Tensor | None = None) -> Tensor:
        """[N, S] -> [N, S, D]. A subword outside `keep` stays in place as a zero vector."""
        vectors = self.embedding(input_ids)
        return self.states(vectors if keep is None else vectors * keep[..., None], attention_mask)


class VectorPredictor(Recurrent):
    """A second reader of the highlight. Pieces of a sentence suit it better than they suit a pretrained encoder."""

    def __init__(self, config: GroundedSPPConfig, vector_size: int) -> None:
        super().__init__(vector_size, config.gru_size)
        self.head = nn.Linear(self.size, len(config.label_names))

    def forward(self, vectors: Tensor, attention_mask: Tensor) -> Tensor:
        return self.head(max_pool(self.states(vectors, attention_mask), attention_mask[:, None])[:, 0])


def load_encoder(name: str, dropout: float | None) -> Any:
    config = AutoConfig.from_pretrained(name)
    if dropout is not None:
        config.update({key: dropout for key, rate in config.to_dict().items() if "dropout" in key and rate})
    return AutoModel.from_pretrained(name, config=config, dtype=torch.float32)


def windows(lengths: list[int], width: int, limit: int) -> list[range]:
    """Flat positions of each text, longest first. A text over `limit` is read in equal windows."""
    pieces = []
    for row, length in enumerate(lengths):
        tokens, count = range(row * width, row * width + length), -(-length // limit)
        pieces += [tokens[length * i // count : length * (i + 1) // count] for i in range(count)]
    return sorted(pieces, key=len, reverse=True)


def pack(pieces: list[range], tokens: int, share_rows: bool) -> list[list[list[range]]]:
    """Calls of about `tokens` positions, each a list of rows. With `share_rows`, short pieces fill up a row."""
    calls, pending = [], list(pieces)
    while pending:
        width, rows = len(pending[0]), list[list[range]]()
        while pending and len(rows) * width < tokens and (share_rows or 3 * len(pending[0]) > 2 * width):
            rows.append([pending.pop(0)])
            room = width - len(rows[-1][0])
            while share_rows and pending and len(pending[-1]) <= room:
                rows[-1].append(pending.pop(bisect.bisect_left(pending, -room, key=lambda piece: -len(piece))))
                room -= len(rows[-1][-1])
        calls.append(rows)
    return calls


class TransformerEncoder(nn.Module):
    pool = staticmethod(mean_pool)

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.size = backbone.config.hidden_size
        # RoBERTa and its kin spend two positions on padding.
        self.window = getattr(backbone.config, "max_position_embeddings", 514) - 2
        if getattr(backbone, "pooler", None) is not None:  # unused, which distributed training refuses
            backbone.pooler = None

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    def forward(self, input_ids: Tensor, attention_mask: Tensor, keep: Tensor | None = None) -> Tensor:
        """[N, S] -> [N, S, D], without encoding padding. A subword outside `keep` stays in place, unattended."""
        visible = (attention_mask if keep is None else keep).flatten() > 0.5
        pieces = windows(attention_mask.sum(1).tolist(), input_ids.shape[1], self.window)
        # BERT takes explicit positions and a block-diagonal mask, so its texts can share a row.
        share_rows = self.backbone.config.model_type == "bert"
        places, states = [], []
        for rows in pack(pieces, TOKENS_A_CALL.get(input_ids.device.type, 65_536), share_rows):
            width = len(rows[0][0])
            layout = np.full((2, len(rows), width), -1)
            for index, row in enumerate(rows):
                spots = np.concatenate([[np.array(piece), np.arange(len(piece))] for piece in row], axis=1)
                layout[:, index, : spots.shape[1]] = spots
            place, position = torch.from_numpy(layout).to(input_ids.device)
            real = place >= 0
            inputs = {"attention_mask": visible[place] & real}
            if share_rows:
                text = (position == 0).cumsum(1)
                allowed = (text[:, :, None] == text[:, None]) & inputs["attention_mask"][:, None]
                bias = torch.where(allowed, 0.0, -1e4).to(self.backbone.dtype)[:, None]
                inputs = {"attention_mask": bias, "position_ids": position.clamp_min(0)}
            with cpu_linear(self.backbone):
                states.append(self.backbone(input_ids=input_ids.flatten()[place], **inputs).last_hidden_state[real])
            places.append(place[real])
        flat = torch.cat(states)
        return flat.new_zeros(len(visible), self.size).index_copy(0, torch.cat(places), flat).view(*input_ids.shape, -1)
