"""All the metrics of a task, from rows and from what its pipeline returns for them with `details=True`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kmine.metrics.classification import faithfulness, label_f1, words_kept
from kmine.metrics.generation import knowledge_f1, perplexity, rouge, unigram_f1
from kmine.metrics.links import link_f1, link_mrr
from kmine.metrics.selection import recall_at_k
from kmine.models.kmine.processing_kmine import NO_KNOWLEDGE

Rows = Sequence[Mapping[str, Any]]
Turns = list[tuple[Mapping[str, Any], Mapping[str, Any]]]


def gold_sentences(row: Mapping[str, Any]) -> list[str]:
    """Empty for an unlabelled turn. ParlAI scores a turn without knowledge against a fixed string."""
    if row.get("gold") == []:
        return [NO_KNOWLEDGE]
    documents = [row["documents"][index] for index in row.get("gold") or []]
    texts = [document if isinstance(document, str) else document["text"] for document in documents]
    return [*texts, *filter(None, [row.get("gold_text")])]


def reply_metrics(turns: Turns) -> dict[str, float]:
    metrics: dict[str, float] = {}
    turns = [(row, prediction) for row, prediction in turns if prediction["response"] is not None]
    if answered := [(row, prediction) for row, prediction in turns if row.get("response")]:
        replies = [prediction["response"] for _, prediction in answered]
        references = [[row["response"], *(row.get("references") or [])] for row, _ in answered]
        metrics |= unigram_f1(replies, references) | rouge(replies, references)
    if scored := [(p["response_nll"], p["response_tokens"]) for _, p in turns if "response_nll" in p]:
        metrics |= perplexity(*zip(*scored, strict=True))
    if grounded := [(p["response"], gold_sentences(row)) for row, p in turns if gold_sentences(row)]:
        metrics |= knowledge_f1(*zip(*grounded, strict=True))
    return metrics


def dialogue_metrics(rows: Rows, predictions: Rows) -> dict[str, float]:
    """Over all turns, and as `wkn_*` over those that use knowledge (w/Kn), where only documents are ranked."""
    turns = list(zip(rows, predictions, strict=True))
    metrics = {"loc": float(np.mean([prediction["loc"] for prediction in predictions])), **reply_metrics(turns)}
    if labelled := [(row, prediction) for row, prediction in turns if gold_sentences(row)]:
        right = [[len(row["documents"])] if row.get("gold") == [] else row.get("gold") or [] for row, _ in labelled]
        metrics |= recall_at_k([prediction["scores"] for _, prediction in labelled], right)
    if grounded := [(row, prediction) for row, prediction in labelled if row.get("gold") != []]:
        scores = [prediction["scores"][: len(row["documents"])] for row, prediction in grounded]
        subset = recall_at_k(scores, [row.get("gold") or [] for row, _ in grounded]) | reply_metrics(grounded)
        metrics |= {f"wkn_{name}": value for name, value in subset.items()}
    return metrics


def true_labels(row: Mapping[str, Any]) -> list[str]:
    return [row["label"]] if row.get("label") is not None else row["labels"]


def classification_metrics(rows: Rows, predictions: Rows) -> dict[str, float]:
    """Faithfulness is over the flagged texts, and the link metrics over the annotated ones."""
    metrics = label_f1([p["labels"] for p in predictions], [true_labels(row) for row in rows])
    if linked := [(row["links"], p) for row, p in zip(rows, predictions, strict=True) if row.get("links") is not None]:
        positions = {entry: index for index, entry in enumerate(predictions[0]["entry_scores"])}
        named = [[rationale["id"] for rationale in p["rationales"]] for _, p in linked]
        metrics |= link_f1(named, [links for links, _ in linked])
        scores = [list(p["entry_scores"].values()) for _, p in linked]
        metrics |= link_mrr(scores, [[positions[link] for link in links] for links, _ in linked])
    metrics |= words_kept([p["words_kept"] for p in predictions], [p["words"] for p in predictions])
    return metrics | faithfulness([p["faithfulness"] for p in predictions if p["labels"]])
