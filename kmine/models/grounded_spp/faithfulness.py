"""The four faithfulness terms, each the reference probability minus the restricted one."""

from collections.abc import Callable

import torch
from torch import Tensor


def confidence(probabilities: Tensor, predicted: Tensor) -> Tensor:
    """p(y_hat): the mean over the predicted labels or, where there is none, of each label's absence."""
    flagged = (probabilities * predicted).sum(-1) / predicted.sum(-1).clamp_min(1)
    return torch.where(predicted.any(-1), flagged, 1 - probabilities.mean(-1))


def faithfulness_terms(
    predict: Callable[[Tensor], Tensor], pair_mask: Tensor, gate: Tensor, predicted: Tensor
) -> dict[str, Tensor]:
    """One value a row. `predict` maps a [B, T] highlight to [B, C] probabilities."""

    def p(highlight: Tensor) -> Tensor:
        return confidence(predict(highlight), predicted)

    highlight, gate = pair_mask.amax(1), gate[..., None]
    on_text, on_highlight = p(torch.ones_like(highlight)), p(highlight)
    return {
        "sufficiency": on_text - on_highlight,
        "comprehensiveness": on_text - p(1 - highlight),
        "rationale_sufficiency": on_highlight - p((pair_mask * gate).amax(1)),
        "rationale_comprehensiveness": on_highlight - p((pair_mask * (1 - gate)).amax(1)),
    }
