"""How good a reply is. Each reply is scored against the best of its references."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))


def unigrams(text: str) -> Counter[str]:
    """As ParlAI normalises."""
    return Counter(re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(PUNCTUATION)).split())


def overlap_f1(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / max(1, first.total() + second.total())


def unigram_f1(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    best = [
        max(overlap_f1(unigrams(reply), unigrams(text)) for text in texts)
        for reply, texts in zip(predictions, references, strict=True)
    ]
    return {"f1": float(np.mean(best))}


def knowledge_f1(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Unigram F1 against the gold sentences, without their titles."""
    return {"knowledge_f1": unigram_f1(predictions, references)["f1"]}


def rouge(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """F-measures, without stemming."""
    from rouge_score.rouge_scorer import RougeScorer  # slow to import
    from rouge_score.tokenizers import DefaultTokenizer

    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=DefaultTokenizer())
    scores = [scorer.score_multi(texts, reply) for reply, texts in zip(predictions, references, strict=True)]
    return {kind: float(np.mean([score[kind].fmeasure for score in scores])) for kind in scorer.rouge_types}


def perplexity(predictions: Sequence[float], references: Sequence[int]) -> dict[str, float]:
    """Per token, from each response's summed negative log-likelihood and its number of tokens."""
    return {"perplexity": float(np.exp(sum(predictions) / sum(references)))}
