"""From scores to the labels and the entries that are reported."""

import torch
from torch import Tensor

from .configuration_grounded_spp import GroundedSPPConfig


def probabilities(logits: Tensor, config: GroundedSPPConfig) -> Tensor:
    return logits.float().sigmoid() if config.multi_label else logits.float().softmax(-1)


def predicted_labels(logits: Tensor, config: GroundedSPPConfig) -> Tensor:
    """[B, C], from the predictor alone."""
    if not config.multi_label:
        return torch.zeros_like(logits, dtype=torch.bool).scatter(1, logits.argmax(1, keepdim=True), True)
    thresholds = [(config.label_thresholds or {}).get(label, 0.5) for label in config.label_names]
    return probabilities(logits, config) > torch.tensor(thresholds, device=logits.device)


def agreeing_entries(scores: Tensor, predicted: Tensor, explains: Tensor, threshold: float) -> Tensor:
    """[B, M]: for each predicted label, its best entry and every other above the threshold; nothing else."""
    eligible = explains & predicted[:, None]  # [B, M, C]
    best = torch.where(eligible, scores[..., None], -torch.inf).argmax(1, keepdim=True)
    named = (scores.float().sigmoid() > threshold)[..., None] | torch.zeros_like(eligible).scatter(1, best, True)
    return (named & eligible).any(-1)
