"""Encodes each (candidate, history) pair, in chunks of like length."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .bart import encode_bart
from .cpu_linear import cpu_linear

TOKENS_A_CHUNK = {"cpu": 1024}  # a CPU is fastest while the activations fit its cache


class Pairs(NamedTuple):
    turn: Tensor  # [N]
    candidate: Tensor  # [N]
    ids: Tensor  # [N, slot + history], -1 for padding
    last_utterance: Tensor  # [N, slot + history]


class Chunk(NamedTuple):
    turn: Tensor  # [n]
    candidate: Tensor  # [n]
    positions: Tensor  # [n, L], each token's place in [slot; history]
    real: Tensor  # [n, L]
    last_utterance: Tensor  # [n, L]
    states: Tensor  # [n, L, D]


def pair_up(knowledge_ids: Tensor, history_ids: Tensor, last_utterance: Tensor, chosen: Tensor, slot: int) -> Pairs:
    """Each chosen candidate in its slot, before its turn's history."""
    if knowledge_ids.shape[-1] > slot:
        raise ValueError(f"The processor's slot_size is larger than the model's, {slot}. Give them the same.")
    turn, candidate = chosen.nonzero(as_tuple=True)
    slots = F.pad(knowledge_ids[turn, candidate], (0, slot - knowledge_ids.shape[-1]), value=-1)
    return Pairs(turn, candidate, torch.cat([slots, history_ids[turn]], 1), F.pad(last_utterance[turn], (slot, 0)) > 0)


def encode_pairs(encoder: Any, pairs: Pairs, scores_only: bool, recompute: bool) -> Iterator[Chunk]:
    """With `recompute`, a chunk keeps no activations and runs again, with the same dropout, for its gradient."""
    real = pairs.ids >= 0
    positions = torch.arange(real.shape[1], device=real.device).expand_as(real)
    scored = pairs.last_utterance | (positions == 0)
    bart = encoder.config.model_type == "bart" and not encoder.config.encoder_layerdrop
    if bart:  # what the scorer reads comes first and padding last, where each can be sliced off
        positions = (real.int() + scored.int()).argsort(dim=1, descending=True, stable=True)
    lengths = real.sum(1) if bart else (positions * real).amax(1) + 1
    order, groups = lengths.argsort(descending=True, stable=True), []
    # Recomputed chunks are also the unit of gradient sampling, which wants them small.
    budget, start, sizes = TOKENS_A_CHUNK.get(real.device.type, 16_384) // (1 + recompute), 0, lengths[order].tolist()
    while start < len(order):
        rows = order[start : start + max(1, budget // sizes[start])]
        groups.append((rows, positions[rows, : sizes[start]]))
        start += len(rows)
    ids = [pairs.ids[rows].gather(1, places) for rows, places in groups]
    # One lookup for all the chunks: each lookup costs a gradient as large as the vocabulary.
    distinct = pairs.ids.clamp_min(0).unique()
    table = encoder.get_input_embeddings()(distinct)

    def run(embeddings: Tensor, places: Tensor, mask: Tensor, wanted: int | None) -> Tensor:
        with cpu_linear(encoder):
            if bart:
                return encode_bart(encoder, embeddings, places, mask, wanted)
            return encoder(inputs_embeds=embeddings, attention_mask=mask).last_hidden_state

    call = partial(checkpoint, run, use_reentrant=False) if recompute else run
    for (rows, places), tokens in zip(groups, ids, strict=True):
        wanted = int(scored[rows].sum(1).max()) if bart and scores_only else None
        states = call(F.embedding(torch.searchsorted(distinct, tokens), table), places, tokens >= 0, wanted)
        places, mask = places[:, :wanted], tokens[:, :wanted] >= 0
        last = pairs.last_utterance[rows].gather(1, places)
        yield Chunk(pairs.turn[rows], pairs.candidate[rows], places, mask, last, states)
