"""From a recipe's name or a checkpoint, and data, to a model that is ready to train."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub.errors import EntryNotFoundError

from kmine.data import Corpus
from kmine.models.grounded_spp.knowledge import recorded_knowledge
from kmine.training.checkpoints import MODELS, load_model, read_config
from kmine.training.recipes import FACTORY, Recipe, load_recipe, recipe_names
from kmine.training.rows import label_names

logger = logging.getLogger("kmine")
STRUCTURE = {"selector", "vocab_size", "embedding_size", "gru_size", "comparer_size"}


def recipe_for(source: str | Path, settings: Mapping[str, Any] | None) -> Recipe:
    """A checkpoint trains on with the settings of the recipe that builds its kind of model."""
    if source in recipe_names() or not (Path(source).exists() or "/" in str(source)):
        return load_recipe(str(source), settings)
    config = read_config(source)
    if config["model_type"] == "kmine":
        name = "kmine-base" if config.get("retriever") else "kmine-base-wow"
    elif config["selector"] == "published":
        name = "grounded-spp-reference"
    else:
        name = "grounded-spp" if config.get("backbone") else "grounded-spp-gru"
    recipe = load_recipe(name, settings)
    recipe.model = {key: value for key, value in recipe.model.items() if key in recipe.given}
    if fixed := sorted(recipe.model.keys() & {*FACTORY[recipe.task], *STRUCTURE}):
        raise ValueError(f"A checkpoint's {fixed[0]} cannot change. Train from a recipe to set it.")
    return recipe


def hub_name(name: Any) -> str | None:
    """A local path means nothing to a card's readers."""
    return None if Path(name).exists() else str(name)


def new_model(source: str | Path, recipe: Recipe, **extra: Any) -> Any:
    settings = recipe.model | extra
    if source in recipe_names():
        backbone = settings.pop("backbone")
        model = MODELS[recipe.task].from_backbone(backbone, **settings)
    else:
        backbone, known = source, read_config(source)
        in_config = {key: settings[key] for key in settings.keys() & {*known, *extra.keys() - {"no_knowledge"}}}
        model = load_model(source, **in_config, ignore_mismatched_sizes="id2label" in settings)
        if "selection_weight" in settings:
            settings = {"use_gold": settings["selection_weight"] > 0} | settings
        for key in settings.keys() & vars(model.processor).keys():
            setattr(model.processor, key, settings[key])
    model.config.card = {"base_model": hub_name(backbone)}
    return model


def dialogue_model(source: str | Path, recipe: Recipe, corpus: Corpus) -> Any:
    if corpus.knowledge:
        raise ValueError("A knowledge base is for GroundedSPP. K-Mine takes its documents from each row.")
    return new_model(source, recipe, **({"no_knowledge": False} if recipe.with_knowledge_only else {}))


def classification_model(source: str | Path, recipe: Recipe, corpus: Corpus) -> Any:
    """Its labels and base are the data's. A checkpoint keeps its head if it has all those labels."""
    saved = {} if source in recipe_names() else read_config(source)
    entries, splits = corpus.knowledge, list(corpus.splits.values())
    if entries is None and saved.get("knowledge_source"):
        entries = recorded_knowledge(saved["knowledge_source"])
    if entries is None:
        raise ValueError("GroundedSPP needs a knowledge base. Pass --knowledge FILE, or add one to the data's folder.")
    found = label_names(splits, entries)
    if unknown := sorted(set(recipe.labels or ()) - set(found)):
        raise ValueError(f"labels has {unknown[0]!r}, which is not in the data. Choose from {', '.join(found)}.")
    if not (labels := recipe.labels or found):
        raise ValueError("No row and no entry has a label. Give the rows `labels`, or the entries a `label`.")
    single = any("label" in rows.column_names for rows in splits)
    settings: dict[str, Any] = {"knowledge_source": None, "knowledge_fingerprint": None}
    if splits or not saved:
        settings["problem_type"] = f"{'single' if single else 'multi'}_label_classification"
    new_head = bool(recipe.labels) or not set(labels) <= set(saved.get("id2label", {}).values())
    new_head &= labels != list(saved.get("id2label", {}).values())
    if new_head:
        indices = {label: index for index, label in enumerate(labels)}
        settings |= {"id2label": dict(enumerate(labels)), "label2id": indices, "label_thresholds": None}
    model = new_model(source, recipe, **settings)
    if new_head and saved:  # with as many labels as before, loading would keep the old head
        model.reset_heads()
    model.load_knowledge(model.processor.load_knowledge(entries, model.config.label_names))
    model.record_knowledge()
    if corpus.knowledge is None:
        model.config.knowledge_source = saved["knowledge_source"]
    elif corpus.dataset_id:
        model.config.knowledge_source = fetchable(corpus)
    return model


def fetchable(corpus: Corpus) -> dict[str, str] | None:
    """The dataset as a `knowledge_source`, if a pipeline would get this very base from it."""
    source = {"dataset": str(corpus.dataset_id), "revision": str(corpus.revision)}
    with suppress(EntryNotFoundError, ValueError):
        if [{"label": None} | entry for entry in recorded_knowledge(source)] == corpus.knowledge:
            return source
    logger.info("%s has no plain knowledge.jsonl, so the model's users must pass the base.", corpus.dataset_id)
    return None
