"""What `kmine init` and `kmine train` do."""

import dataclasses
import hashlib
import logging
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from datasets import DatasetDict
from huggingface_hub import HfApi
from transformers import set_seed

from kmine import data
from kmine.data import Corpus
from kmine.data.corpora import CORPORA
from kmine.data.hub import hub_errors
from kmine.training.building import classification_model, dialogue_model, recipe_for
from kmine.training.checkpoints import Output
from kmine.training.first_stage import fit_first_stage, scale_scorer
from kmine.training.inference import pipeline_for, predict, report_cuts, score
from kmine.training.recipes import Recipe, recipe_names
from kmine.training.rows import repeat_flagged, with_knowledge, with_labels
from kmine.training.thresholds import fit_thresholds
from kmine.training.trainer import build_trainer, set_length, training_arguments

logger = logging.getLogger("kmine")
Location = str | Path


def build(source: Location, recipe: Recipe, corpus: Corpus, knowledge: Location | None) -> Any:
    set_seed(recipe.training.get("seed", 42))
    if recipe.task == "dialogue":
        return dialogue_model(source, recipe, corpus)
    # A base from a file is not the dataset's, so the checkpoint must not name that dataset as its source.
    return classification_model(source, recipe, dataclasses.replace(corpus, dataset_id=None) if knowledge else corpus)


def init(
    name: str,
    output: Location,
    source: Location | None = None,
    knowledge: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Save an untrained checkpoint. GroundedSPP takes its labels from `source` or from `knowledge`."""
    folder, recipe = Output(output, overwrite), recipe_for(name, settings)
    folder.resume_point({})
    if source is None:
        corpus = Corpus(DatasetDict(), data.read_knowledge(knowledge) if knowledge else None)
    else:
        corpus = data.load(source, recipe.task, knowledge=knowledge)
    folder.finish(build(name, recipe, corpus, knowledge), [])


def training_rows(model: Any, recipe: Recipe, corpus: Corpus) -> list[Any]:
    splits = [corpus.splits["train"], corpus.splits["validation"]]
    if recipe.task == "classification":
        return [with_labels(rows, model.config.label_names, model.knowledge.entries) for rows in splits]
    if model.config.selection_weight and all(gold is None for gold in splits[0]["gold"][:]):
        raise ValueError(
            "selection_weight is above 0, but no training row has `gold`. Add it, or leave the weight at 0."
        )
    return [with_knowledge(rows) for rows in splits] if recipe.with_knowledge_only else splits


def identity(source: Location, recipe: Recipe, model: Any, rows: Any, world_size: int) -> dict[str, Any]:
    """All that a run must share with another to continue it."""
    digest = hashlib.sha256()
    for start in range(0, len(rows), 1000):
        digest.update(repr(rows[start : start + 1000]).encode())
    base = getattr(model.config, "knowledge_fingerprint", None)
    settings = dataclasses.asdict(recipe) | {"given": None}
    return {"source": source, "recipe": settings, "rows": digest.hexdigest(), "base": base, "processes": world_size}


def train(
    name: Location,
    source: Location,
    output: Location,
    knowledge: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    push_to_hub: str | None = None,
) -> dict[str, float]:
    """Train the recipe or checkpoint `name` on `source`, or resume doing so. Returns the validation metrics."""
    folder, recipe = Output(output, overwrite), recipe_for(name, settings)
    args = training_arguments(recipe, folder.work)
    with args.main_process_first():
        corpus = data.load(source, recipe.task, knowledge=knowledge, make_validation=True)
        model = build(name, recipe, corpus, knowledge).to(args.device)
    if push_to_hub and args.should_save:  # a bad name or login must not wait for the end
        with hub_errors(f"{push_to_hub}: cannot be pushed to. Check the name and your login."):
            HfApi().create_repo(push_to_hub, private=args.hub_private_repo, exist_ok=True)
    rows, validation = training_rows(model, recipe, corpus)
    resume = folder.resume_point(identity(name, recipe, model, rows, args.world_size))
    epoch = repeat_flagged(rows, recipe.flagged_share) if recipe.flagged_share else rows
    seen = set_length(args, recipe, len(epoch))
    logger.info("%s %d steps, %.2f epochs.", "Resuming" if resume else "Training", args.max_steps, seen / len(epoch))
    held_out, first_stage = validation, getattr(model, "first_stage", None)
    if recipe.task == "dialogue":  # turns are slow, so these take no more than their share of a short run
        validation = validation.shuffle(seed=0, keep_in_memory=True)
        held_out, validation = (validation.take(min(len(validation), max(16, seen // part))) for part in (2, 32))
    if first_stage is not None:
        fit_first_stage(model, rows, recipe.first_stage_turns, args)
    trainer = build_trainer(model, args, recipe, epoch, validation, folder)
    with redirect_stdout(sys.stderr):
        trainer.train(resume)
    report_cuts(model.processor)

    model = trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    pipeline = pipeline_for(model)
    if first_stage is not None:
        logger.info("Scaled the scorer by %.1f.", scale_scorer(model, held_out))
    if recipe.fit_thresholds:
        fit_thresholds(model, validation, list(predict(pipeline, validation, details=True)))
    metrics = score(pipeline, validation)
    model.config.card |= {
        "description": recipe.description if name in recipe_names() else "",
        "dataset": corpus.dataset_id or (source if source in CORPORA else None),
        "rows": {"train": min(len(rows), seen), "validation": len(validation)},
        "metrics": metrics,
        "task": "text-generation" if recipe.task == "dialogue" else "text-classification",
    }
    if args.should_save:
        folder.finish(model, trainer.state.log_history)
        if push_to_hub:
            with hub_errors(f"{push_to_hub}: the upload failed, but {output} is complete. Try `model.push_to_hub`."):
                model.push_to_hub(push_to_hub)
    return metrics
