"""Which rows a recipe trains and scores on."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

from datasets import Dataset

from kmine.metrics.predictions import true_labels

logger = logging.getLogger("kmine")
MAX_REPEATS = 20
BALANCE = 0.7  # 1 would give every label as many rows


def keep(rows: Dataset, wanted: Sequence[bool], why: str) -> Dataset:
    if not any(wanted):
        raise ValueError(f"No row is left without the rows {why}. Change the settings or the data.")
    if not all(wanted):
        logger.warning("Left out %d of %d rows %s.", len(rows) - sum(wanted), len(rows), why)
    return rows.select([index for index, kept in enumerate(wanted) if kept], keep_in_memory=True)


def with_knowledge(rows: Dataset) -> Dataset:
    return keep(rows, [gold != [] for gold in rows["gold"][:]], "that use no knowledge")


def label_names(splits: Sequence[Dataset], entries: list[dict[str, Any]]) -> list[str]:
    labels = {label for rows in splits for row in rows.to_list() for label in true_labels(row)}
    return sorted(labels | {entry["label"] for entry in entries if entry["label"] is not None})


def with_labels(rows: Dataset, labels: list[str], entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows as a model of these labels and entries sees them."""
    if others := sorted(set(label_names([rows], [])) - set(labels)):
        logger.warning("Ignoring the labels %s, which the model does not have.", ", ".join(others))
    if "label" in rows.column_names:
        rows = keep(rows, [label in labels for label in rows["label"][:]], "of other labels")
    ids, listed = {entry["id"] for entry in entries}, rows.to_list()
    for row in listed:
        row["links"] = row["links"] and [link for link in row["links"] if link in ids]
        if "labels" in row:
            row["labels"] = [label for label in row["labels"] if label in labels]
    return listed


def repeat_flagged(rows: list[dict[str, Any]], share: float) -> list[dict[str, Any]]:
    """Repeat the rows that have a label up to about this share of all, and those of a rarer label more often."""
    flagged = [row for row in rows if true_labels(row)]
    counts = Counter(label for row in flagged for label in true_labels(row))
    rarity = [min(counts[label] for label in true_labels(row)) ** -BALANCE for row in flagged]
    scale = share / (1 - share) * (len(rows) - len(flagged)) / (sum(rarity) or 1)
    extra = [min(round(scale * weight), MAX_REPEATS) - 1 for weight in rarity]
    return rows + [row for row, count in zip(flagged, extra, strict=True) for _ in range(count)]
