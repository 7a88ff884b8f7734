"""How well a pool is ranked."""

from collections.abc import Sequence

import numpy as np
import torch

from kmine.models.kmine.fusion import localisation


def rank(scores: Sequence[float], right: Sequence[int]) -> float:
    """Place of the best right item, from 1; infinite if there is none. Ties keep their order, as in `argmax`."""
    places = np.isin(np.argsort(-np.asarray(scores), kind="stable"), right).nonzero()[0]
    return places[0] + 1.0 if len(places) else np.inf


def recall_at_k(
    predictions: Sequence[Sequence[float]], references: Sequence[Sequence[int]], ks: Sequence[int] = (1, 2, 5, 10)
) -> dict[str, float]:
    """R@k from each pool's scores and its right indices. A turn with no right index is a miss."""
    ranks = np.array([rank(scores, right) for scores, right in zip(predictions, references, strict=True)])
    return {f"r@{k}": float((ranks <= k).mean()) for k in ks}


def mean_loc(predictions: Sequence[Sequence[float]]) -> dict[str, float]:
    """The localisation measure, from each pool's weights."""
    values = [localisation(torch.tensor(weights), torch.tensor(len(weights))).item() for weights in predictions]
    return {"loc": float(np.mean(values))}
