"""Each metric as an `evaluate.Metric` that needs no network."""

from collections.abc import Callable
from typing import Any

import evaluate
from datasets import Features, List, Value

from kmine.metrics import classification, generation, links, selection

TEXT, NUMBER, COUNT = Value("string"), Value("float64"), Value("int64")
TERMS = ("sufficiency", "comprehensiveness", "rationale_sufficiency", "rationale_comprehensiveness")
COLUMNS: dict[Callable[..., dict[str, float]], tuple[Any, ...]] = {
    selection.recall_at_k: (List(NUMBER), List(COUNT)),
    selection.mean_loc: (List(NUMBER),),
    generation.unigram_f1: (TEXT, List(TEXT)),
    generation.knowledge_f1: (TEXT, List(TEXT)),
    generation.rouge: (TEXT, List(TEXT)),
    generation.perplexity: (NUMBER, COUNT),
    classification.label_f1: (List(TEXT), List(TEXT)),
    classification.words_kept: (COUNT, COUNT),
    classification.faithfulness: (dict.fromkeys(TERMS, NUMBER),),
    links.link_f1: (List(TEXT), List(TEXT)),
    links.link_mrr: (List(NUMBER), List(COUNT)),
}
METRICS = {function.__name__: function for function in COLUMNS}


class Metric(evaluate.Metric):
    """`Metric("unigram_f1").compute(predictions=["a cat"], references=[["the cat"]])`"""

    def __init__(self, name: str, **kwargs: Any) -> None:
        if name not in METRICS:
            raise ValueError(f"There is no metric {name!r}. Choose from {', '.join(METRICS)}.")
        self.function = METRICS[name]
        super().__init__(name, **{"keep_in_memory": kwargs.get("num_process", 1) == 1} | kwargs)

    def _info(self) -> evaluate.MetricInfo:
        columns = dict(zip(("predictions", "references"), COLUMNS[self.function], strict=False))
        return evaluate.MetricInfo(description=self.function.__doc__ or "", citation="", features=Features(columns))

    def _compute(self, **columns: Any) -> dict[str, float]:
        return self.function(**columns)
