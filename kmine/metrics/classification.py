"""How right the labels are, and how the highlight stands to them."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

Sets = Sequence[Collection[str]]


def f1(predicted: np.ndarray, true: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Of two boolean arrays; 0 where both are empty."""
    return 2 * (predicted & true).sum(axis) / np.maximum(predicted.sum(axis) + true.sum(axis), 1)


def indicators(rows: Sets, names: Sequence[str]) -> np.ndarray:
    """[N, len(names)]."""
    sets = map(set, rows)
    return np.array([[name in row for name in names] for row in sets], dtype=bool).reshape(len(rows), len(names))


def label_f1(predictions: Sets, references: Sets) -> dict[str, float]:
    """Each label's F1 and their mean, over the labels that occur on either side."""
    labels = sorted({label for row in (*predictions, *references) for label in row})
    scores = f1(indicators(predictions, labels), indicators(references, labels), 0)
    by_label = {f"f1_{label}": float(score) for label, score in zip(labels, scores, strict=True)}
    return {"macro_f1": float(scores.mean()), **by_label} if labels else {}


def words_kept(predictions: Sequence[int], references: Sequence[int]) -> dict[str, float]:
    """The share of all words, from each text's numbers of kept words and of words."""
    return {"words_kept": sum(predictions) / sum(references)}


def faithfulness(predictions: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each term that `GroundedSPPModel.faithfulness` gives."""
    return {term: float(np.mean([row[term] for row in predictions])) for term in next(iter(predictions), ())}
