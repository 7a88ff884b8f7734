"""Fits GroundedSPP's thresholds on validation rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from kmine.metrics.classification import f1, indicators
from kmine.metrics.predictions import Rows, true_labels
from kmine.models.grounded_spp.decisions import agreeing_entries, predicted_labels

LOGITS = np.linspace(-4, 4, 81)
SMOOTHING = 0.5  # in logits: a few contracts give a ragged curve, whose peak is noise


def best_threshold(score: Callable[[float], Any]) -> float:
    thresholds = 1 / (1 + np.exp(-LOGITS))
    kernel = np.exp(-0.5 * ((LOGITS[:, None] - LOGITS) / SMOOTHING) ** 2)
    smoothed = kernel @ np.array([score(threshold) for threshold in thresholds]) / kernel.sum(1)
    return float(thresholds[(smoothed - 1e-6 * np.abs(LOGITS)).argmax()])  # a tie goes to the nearest to 0.5


def fit_thresholds(model: Any, rows: Rows, predictions: Rows) -> None:
    """All labels share one threshold, since each alone has too few validation positives to set its own."""
    config, names = model.config, model.config.label_names
    scores = np.array([list(prediction["scores"].values()) for prediction in predictions])
    if config.multi_label:
        true = indicators([true_labels(row) for row in rows], names)
        config.label_thresholds = dict.fromkeys(names, best_threshold(lambda at: f1(scores > at, true, 0).mean()))
    if annotated := [index for index, row in enumerate(rows) if row.get("links") is not None]:
        linked = indicators([rows[index]["links"] for index in annotated], list(predictions[0]["entry_scores"]))
        logits = torch.tensor([list(predictions[index]["entry_scores"].values()) for index in annotated]).logit(1e-7)
        predicted = predicted_labels(torch.tensor(scores[annotated]).logit(1e-7), config)

        def link_f1(at: float) -> Any:
            return f1(agreeing_entries(logits, predicted, model.explains, at).numpy(), linked)

        config.link_threshold = best_threshold(link_f1)
