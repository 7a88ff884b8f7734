"""Pipelines from checkpoints, and their predictions and scores, over all processes."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object
from torch import accelerator
from tqdm.auto import tqdm

from kmine import data
from kmine.metrics.predictions import classification_metrics, dialogue_metrics
from kmine.models import GroundedClassificationPipeline, GroundedDialoguePipeline
from kmine.training.checkpoints import TASKS, load_model, task_of
from kmine.training.rows import with_labels

logger = logging.getLogger("kmine")


def processes() -> PartialState:
    return PartialState(cpu=not accelerator.is_available())


def pipeline_for(model: Any, entries: list[dict[str, Any]] | None = None) -> Any:
    parts = {"model": model, "processor": model.processor, "device": processes().device}
    if TASKS[model.config.model_type] == "classification":
        return GroundedClassificationPipeline(**parts, knowledge=entries)
    if entries is not None:
        raise ValueError("--knowledge is for GroundedSPP. K-Mine takes its documents from each row.")
    return GroundedDialoguePipeline(**parts)


def load_pipeline(checkpoint: str | Path, knowledge: str | Path | None = None, task: data.Task | None = None) -> Any:
    if task not in (None, found := task_of(checkpoint)):
        raise ValueError(f"{checkpoint} is a {found} model, and this needs a {task} model.")
    entries = data.read_knowledge(knowledge) if knowledge else None
    return pipeline_for(load_model(checkpoint), entries)


def report_cuts(processor: Any) -> None:
    """K-Mine reads only the start of a long text."""
    if cuts := +Counter(getattr(processor, "cut", ())):
        logger.warning("Cut to the processor's sizes: %s.", ", ".join(f"{n:,} {kind}" for kind, n in cuts.items()))
        processor.cut.clear()


def predict(pipeline: Any, rows: Sequence[Any], select_only: bool = False, **options: Any) -> Iterator[dict[str, Any]]:
    """One prediction a row, in order. Several processes each take a part, and all get the whole."""
    if select_only and not isinstance(pipeline, GroundedDialoguePipeline):
        raise ValueError("--select-only is for K-Mine. Leave it out.")
    state, options = processes(), options | ({"select_only": True} if select_only else {})
    start, stop = (len(rows) * (state.process_index + end) // state.num_processes for end in (0, 1))
    own = pipeline((rows[index] for index in range(start, stop)), **options)
    own = tqdm(own, "Predicting", stop - start, disable=not state.is_main_process)
    yield from own if state.num_processes == 1 else gather_object(list(own))
    report_cuts(pipeline.processor)


def score(pipeline: Any, rows: Any, **options: Any) -> dict[str, float]:
    metrics = dialogue_metrics if isinstance(pipeline, GroundedDialoguePipeline) else classification_metrics
    return metrics(rows, list(predict(pipeline, rows, details=True, **options)))


def evaluate(
    checkpoint: str | Path,
    source: str | Path,
    split: str | None = None,
    knowledge: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The metrics of `split`: by default the first test split, else the validation split, else the only one."""
    task = task_of(checkpoint)
    corpus = data.load(source, task, knowledge=knowledge)
    name = split or min(corpus.splits, key=lambda name: (not name.startswith("test"), name == "train", name))
    if name not in corpus.splits:
        raise ValueError(f"{source} has no split {name!r}. Choose from {', '.join(corpus.splits)}.")
    pipeline, rows = pipeline_for(load_model(checkpoint), corpus.knowledge), corpus.splits[name]
    if task == "classification":
        rows = with_labels(rows, pipeline.model.config.label_names, pipeline.model.knowledge.entries)
    return {"split": name, "rows": len(rows), **score(pipeline, rows, **options)}
