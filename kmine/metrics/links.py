"""How right the named entries are."""

from collections.abc import Sequence

import numpy as np

from kmine.metrics.classification import Sets, f1, indicators
from kmine.metrics.selection import rank


def link_f1(predictions: Sets, references: Sets) -> dict[str, float]:
    """Micro-averaged over all (text, entry) pairs."""
    ids = list({link for row in (*predictions, *references) for link in row})
    predicted, true = indicators(predictions, ids), indicators(references, ids)
    right = int((predicted & true).sum())
    return {
        "link_precision": right / max(1, int(predicted.sum())),
        "link_recall": right / max(1, int(true.sum())),
        "link_f1": float(f1(predicted, true)),
    }


def link_mrr(predictions: Sequence[Sequence[float]], references: Sequence[Sequence[int]]) -> dict[str, float]:
    """Reciprocal rank of the best linked entry in the whole base, over the texts that have a link."""
    ranks = [rank(scores, links) for scores, links in zip(predictions, references, strict=True) if len(links)]
    return {"link_mrr": float(np.mean(1 / np.array(ranks)))} if ranks else {}
