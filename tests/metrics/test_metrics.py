import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from kmine.metrics.classification import indicators, label_f1
from kmine.metrics.evaluators import METRICS, TERMS, Metric
from kmine.metrics.links import link_f1
from kmine.metrics.predictions import classification_metrics, dialogue_metrics

BY_HAND = {
    "recall_at_k": ([[0.1, 0.9, 0.3], [0.5, 0.2], [1.0]], [[1], [1], []], {"r@1": 1 / 3, "r@2": 2 / 3, "r@5": 2 / 3}),
    "mean_loc": ([[0.5, 0.5], [0.0, 1.0, 0.0]], None, {"loc": 0.5}),
    "unigram_f1": (["The cat's hat_hat!", ""], [["a dog", "cat hat"], ["x"]], {"f1": (2 * 2 / 6) / 2}),
    "knowledge_f1": (["no passages"], [["no_passages_used"]], {"knowledge_f1": 0.8}),
    "rouge": (["a b c d"], [["x", "a b d c"]], {"rouge1": 1, "rouge2": 1 / 3, "rougeL": 0.75}),
    "perplexity": ([2.0, 4.0], [1, 2], {"perplexity": math.e**2}),
    "label_f1": ([["A"], ["A", "B"], []], [["A"], [], ["A"]], {"f1_A": 0.5, "f1_B": 0, "macro_f1": 0.25}),
    "words_kept": ([1, 2], [2, 10], {"words_kept": 0.25}),
    "faithfulness": ([dict.fromkeys(TERMS, 0.1), dict.fromkeys(TERMS, 0.3)], None, dict.fromkeys(TERMS, 0.2)),
    "link_f1": ([["a", "b"], []], [["a"], ["a", "c"]], {"link_precision": 0.5, "link_recall": 1 / 3, "link_f1": 0.4}),
    "link_mrr": ([[0.1, 0.2, 0.3], [0.9, 0.1, 0.2], [0.0, 0.0, 1.0]], [[0, 1], [0], []], {"link_mrr": 0.75}),
}


@pytest.mark.parametrize("name", METRICS)
def test_by_hand_through_evaluate(name):
    predictions, references, expected = BY_HAND[name]
    result = Metric(name).compute(predictions=predictions, **({"references": references} if references else {}))
    assert {key: result[key] for key in expected} == pytest.approx(expected)


@given(st.lists(st.tuples(*[st.sets(st.sampled_from("ABC"))] * 2), max_size=10))
def test_f1_agrees_with_scikit_learn(pairs):
    predicted, true = zip(*pairs, (set(), set("ABC")), strict=True)
    matrices = indicators(true, "ABC"), indicators(predicted, "ABC")
    assert label_f1(predicted, true)["macro_f1"] == pytest.approx(f1_score(*matrices, average="macro"))
    assert link_f1(predicted, true)["link_f1"] == pytest.approx(f1_score(*matrices, average="micro"))


def test_each_kind_of_turn_counts_where_it_should():
    turn = {"documents": [{"title": "T", "text": "red fox"}, "blue sky"], "response": "x", "references": ["red fox"]}
    rows = [turn | gold for gold in ({"gold": [0]}, {"gold": []}, {"gold": None, "gold_text": "fox"}, {"gold": None})]
    metrics = dialogue_metrics(rows, [{"scores": [2, 1, 3], "loc": 0.5, "response": "red fox"}] * 4)
    assert metrics["r@1"] == pytest.approx(1 / 3)
    assert metrics["wkn_r@1"] == metrics["wkn_r@10"] == 0.5
    assert metrics["f1"] == 1
    assert metrics["wkn_knowledge_f1"] == pytest.approx((1 + 2 / 3) / 2)


def test_unannotated_rows_count_for_labels_only():
    flagged = {"labels": ["A"], "rationales": [{"id": "b"}], "entry_scores": {"a": 0.1, "b": 0.9}}
    flagged |= {"words": 4, "words_kept": 1, "faithfulness": {"sufficiency": 0.2}}
    metrics = classification_metrics([{"labels": ["A"], "links": ["b"]}, {"labels": [], "links": None}], [flagged] * 2)
    assert (metrics["link_f1"], metrics["link_mrr"], metrics["macro_f1"]) == (1, 1, pytest.approx(2 / 3))
