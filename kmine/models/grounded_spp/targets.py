"""From the processor's codes to what the losses compare with."""

import torch
from torch import Tensor

from .configuration_grounded_spp import GroundedSPPConfig
from .knowledge import KnowledgeBase, code


def class_targets(labels: Tensor, config: GroundedSPPConfig) -> Tensor:
    """[B, C] from label codes, from class indices, or from floats that are [B, C] already."""
    if labels.is_floating_point():
        return labels.float()
    names, labels = config.label_names, labels.reshape(len(labels), -1, 1)
    codes = labels.new_tensor([code(name) for name in names])
    found = (labels == codes) | (labels == torch.arange(len(names), device=labels.device))
    if (~found.any(-1) & (labels[..., 0] >= 0)).any():
        raise ValueError(f"A row has a label that is not among the model's, {names}. Load it with `id2label=...`.")
    targets = found.any(1).float()
    if not config.multi_label and (targets.sum(1) != 1).any():
        raise ValueError("This model takes one label a row. Load it with problem_type='multi_label_classification'.")
    return targets


def link_targets(links: Tensor | None, fingerprints: Tensor | None, base: KnowledgeBase, scores: Tensor) -> Tensor:
    """[B, M] from entry positions: 1 or 0, and -1 in a row without a fingerprint, which is unannotated."""
    if links is None or fingerprints is None:
        return torch.full_like(scores, -1)
    if ((fingerprints != 0) & (fingerprints != base.fingerprint)).any():
        raise ValueError(
            "These links were encoded against another knowledge base than the model's. "
            "Call `model.load_knowledge(processor.load_knowledge(entries))`, then encode the rows again."
        )
    targets = scores.new_zeros(len(scores), scores.shape[1] + 1).scatter(1, links.clamp_min(-1) + 1, 1)[:, 1:]
    return targets.masked_fill(fingerprints[:, None] == 0, -1)
