"""The paper's equations. A score of -inf marks a candidate that is padding, or off the shortlist."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .encoding import Chunk


def scorer_input(chunk: Chunk) -> Tensor:
    """[CLS; mean(LU)], [n, 2D]."""
    last = chunk.last_utterance.to(chunk.states.dtype)[:, None]
    return torch.cat([chunk.states[:, 0], (last @ chunk.states)[:, 0] / last.sum(-1)], -1)


def fusion_weights(scores: Tensor, fusion: str) -> Tensor:
    """alpha, [B, m]."""
    if fusion == "mean":
        return scores.isfinite() / scores.isfinite().sum(-1, keepdim=True)
    if fusion == "max":
        return F.one_hot(scores.argmax(-1), scores.shape[-1]).float()
    return scores.softmax(-1)


def fuse(chunks: list[Chunk], weights: Tensor, used: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """h_j = sum_i alpha_i H_ij, [B, L, D], and its mask. Padding adds zero; a place that is padding throughout goes."""
    size = chunks[0].states.shape[-1]
    fused = weights.new_zeros(len(weights) * length, size)
    mask = torch.zeros(len(fused), dtype=torch.bool, device=fused.device)
    for chunk in chunks:
        places = chunk.turn[:, None] * length + chunk.positions
        shares = weights[chunk.turn, chunk.candidate, None] * chunk.real
        fused = fused.index_add_(0, places.flatten(), (shares[..., None] * chunk.states).flatten(0, 1))
        mask[places[chunk.real & used[chunk.turn, chunk.candidate, None]]] = True
    mask = mask.view(-1, length)
    return fused.view(-1, length, size)[:, mask.any(0)].to(chunks[0].states.dtype), mask[:, mask.any(0)].long()


def selection_loss(scores: Tensor, gold: Tensor) -> Tensor:
    """L_KS: BCE of the softmax against the gold, summed over a pool. A turn without a gold adds nothing."""
    weights = scores.softmax(-1).clamp(max=1 - 1e-6)
    losses = -torch.where(gold, scores.log_softmax(-1), (-weights).log1p()).sum(-1)
    return (losses * gold.any(-1)).mean()


def localisation(weights: Tensor, sizes: Tensor) -> Tensor:
    """Loc: 0 for uniform weights over a pool of that size, 1 for one-hot weights."""
    one_hot_cosine = sizes.float().rsqrt()
    cosine = one_hot_cosine * weights.sum(-1) / weights.norm(dim=-1)
    return torch.where(sizes > 1, (1 - cosine) / (1 - one_hot_cosine), 1.0)


def sample_gradients(chunks: list[Chunk], importance: Tensor, candidates: int) -> list[Chunk]:
    """Keep the gradient of a few chunks, drawn by importance and scaled by 1 / chance, so it stays unbiased."""
    mass = torch.stack([importance[chunk.turn, chunk.candidate].sum() for chunk in chunks]).double().cpu()
    draws = max(1.0, candidates * len(chunks) / sum(len(chunk.turn) for chunk in chunks))
    chances = (draws * mass / mass.sum()).clamp(max=1)
    # Systematic sampling: each chunk is drawn with its chance, and the number drawn hardly varies.
    drawn = (F.pad(chances.cumsum(0), (1, 0)) + torch.rand(())).floor().diff() > 0
    sampled = []
    for chunk, chance, keep in zip(chunks, chances.tolist(), drawn.tolist(), strict=True):
        value = chunk.states.detach()
        sampled.append(chunk._replace(states=value + (chunk.states - value) / chance if keep else value))
    return sampled
