"""BART's encoder over its own modules, with three savings that leave its function as it is.

Tokens carry explicit positions, so the gap in a slot is not encoded. The last layer can stop at the states that
are asked for. On a CPU, dropout masks come from a faster generator.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def dropout(values: Tensor, rate: float) -> Tensor:
    if not rate or values.device.type != "cpu":
        return F.dropout(values, rate)
    # Seeded from torch, so that seeds, resumed runs and recomputation all see the same mask.
    generator, levels = np.random.SFC64(int(torch.randint(2**62, ()))), 2**16
    bits = generator.random_raw(values.numel() // 4 + 1).view(np.uint16)[: values.numel()]
    keep = torch.from_numpy((bits >= int(rate * levels)).view(np.uint8)).view(values.shape)
    return (values * keep).mul_(levels / (levels - int(rate * levels)))


def attend(attention: Any, queries: Tensor, states: Tensor, real: Tensor, rate: float) -> Tensor:
    q, k, v = (
        project(source).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for project, source in ((attention.q_proj, queries), (attention.k_proj, states), (attention.v_proj, states))
    )
    if rate and q.device.type == "cpu":
        logits = (q * q.shape[-1] ** -0.5 @ k.mT).masked_fill_(~real[:, None, None], -torch.inf)
        mixed = dropout(logits.softmax(-1), rate) @ v
    else:
        mixed = F.scaled_dot_product_attention(q, k, v, real[:, None, None], rate)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def encode_bart(encoder: Any, embeddings: Tensor, positions: Tensor, real: Tensor, wanted: int | None) -> Tensor:
    """[n, L, D] -> the states of the first `wanted` tokens."""
    config, table = encoder.config, encoder.embed_positions
    rate, attention_rate, activation_rate = (
        encoder.training * rate for rate in (config.dropout, config.attention_dropout, config.activation_dropout)
    )
    states = dropout(
        encoder.layernorm_embedding(embeddings + F.embedding(positions + table.offset, table.weight)), rate
    )
    for layer in encoder.layers:
        queries = states[:, :wanted].contiguous() if layer is encoder.layers[-1] else states
        attended = attend(layer.self_attn, queries, states, real, attention_rate)
        states = layer.self_attn_layer_norm(queries + dropout(attended, rate))
        hidden = dropout(layer.activation_fn(layer.fc1(states)), activation_rate)
        states = layer.final_layer_norm(states + dropout(layer.fc2(hidden), rate))
    return states
