import torch
import torch.nn.functional as F
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp_min(1)


def classification_loss(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    """[..., B, C] logits, from one reader or several."""
    loss = F.binary_cross_entropy_with_logits if multi_label else F.cross_entropy
    return loss(logits.flatten(0, -2), targets.expand_as(logits).flatten(0, -2))


def sparsity_loss(selection: Tensor, valid: Tensor, target: float) -> Tensor:
    """Distance from the target share, over the whole batch. On the gate, it is the knowledge sparsity loss."""
    return (masked_mean(selection, valid) - target).abs()


def contiguity_loss(highlight: Tensor, valid: Tensor) -> Tensor:
    return masked_mean(highlight.diff().abs(), valid[:, 1:] & valid[:, :-1])


def knowledge_loss(scores: Tensor, links: Tensor) -> Tensor:
    """Cross-entropy of the comparer's two logits, from their difference. A link of -1 is unannotated."""
    return masked_mean(F.binary_cross_entropy_with_logits(scores, (links > 0).float(), reduction="none"), links >= 0)


def entry_label_logits(scores: Tensor, owned: Tensor) -> Tensor:
    """[B, M] -> [B, C]: a text has a label when it instantiates one of the entries that [M, C] `owned` gives it."""
    return torch.where(owned, scores[..., None], -1e4).logsumexp(1)


def owned_label_loss(logits: Tensor, targets: Tensor, owned: Tensor) -> Tensor:
    """Cross-entropy over the labels that have entries."""
    losses = F.binary_cross_entropy_with_logits(logits, targets.expand_as(logits), reduction="none")
    return masked_mean(losses, owned.any(0).expand_as(losses))
