"""A recipe is one flat set of settings. Each goes to whichever of the model, the processor or Trainer knows it."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError
from transformers import PreTrainedConfig, TrainingArguments

from kmine.data import Task
from kmine.models import GroundedSPPConfig, KMineConfig, KMineProcessor

FOLDER = files("kmine.hub_configs")
# The command itself decides where a run is saved and pushed.
RESERVED = {"output_dir", "push_to_hub", "resume_from_checkpoint", "remove_unused_columns", "save_only_model"}
DERIVED = {
    "backbone",
    "retriever",
    "card",
    "format_version",
    "knowledge_source",
    "knowledge_fingerprint",
    "trained_entries",
}
FACTORY: dict[Task, dict[str, Any]] = {
    "dialogue": {"backbone": str, "retriever": str | None},
    "classification": {"backbone": str, "gru": bool, "pretrained_vectors": bool, "dropout": float | None},
}


@dataclass
class Recipe:
    """
    Args:
        head_learning_rate: For the parts that are not pretrained.
        min_steps: More epochs are run if that many steps are not reached.
        max_cpu_steps: Where training stops on a CPU. It and `min_steps` yield to a length that is set explicitly.
        with_knowledge_only: The paper's w/Kn: leave out the turns whose `gold` is `[]`, and that candidate.
        first_stage_turns: The most turns on which the first stage is fitted, before Trainer starts.
        labels: The labels to learn; by default, all in the data and the base.
        flagged_share: Rows with a label are repeated until they are about this share of an epoch.
        fit_thresholds: Fit the label and link thresholds on the validation rows.
        model: Arguments of `from_backbone`.
        training: Arguments of `TrainingArguments`.
        given: The settings that were overridden.
    """

    name: str
    task: Task
    head_learning_rate: float = 5e-4
    min_steps: int = 0
    max_cpu_steps: int | None = None
    with_knowledge_only: bool = False
    first_stage_turns: int = 8000
    labels: list[str] | None = None
    flagged_share: float = 0.0
    fit_thresholds: bool = False
    model: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.flagged_share < 1:
            raise ValueError(f"flagged_share must be at least 0 and below 1, not {self.flagged_share}.")

    @property
    def description(self) -> str:
        return (FOLDER / self.name / "card.md").read_text(encoding="utf-8")


def recipe_names() -> list[str]:
    return sorted(folder.name for folder in FOLDER.iterdir() if (folder / "recipe.yaml").is_file())


def field_types(cls: Any) -> dict[str, Any]:
    return {item.name: item.type for item in dataclasses.fields(cls)}


def setting_types(task: Task) -> dict[str, dict[str, Any]]:
    """The type of each setting, by the part of a `Recipe` that holds it."""
    config = field_types(KMineConfig if task == "dialogue" else GroundedSPPConfig)
    model = {key: config[key] for key in config.keys() - field_types(PreTrainedConfig).keys() - DERIVED}
    if task == "dialogue":
        model |= {key: kind for key, kind in KMineProcessor.__init__.__annotations__.items() if kind in (int, bool)}
        own = ["with_knowledge_only", "first_stage_turns"]
    else:
        own = ["labels", "flagged_share", "fit_thresholds"]
    training = {key: kind for key, kind in field_types(TrainingArguments).items() if key not in RESERVED}
    recipe = {key: field_types(Recipe)[key] for key in ("head_learning_rate", "min_steps", "max_cpu_steps", *own)}
    return {"recipe": recipe, "model": model | FACTORY[task], "training": training}


def read_settings(name: str) -> dict[str, Any]:
    settings = yaml.safe_load((FOLDER / name / "recipe.yaml").read_text(encoding="utf-8"))
    return (read_settings(settings.pop("extends")) if "extends" in settings else {}) | settings


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings, each value in YAML."""
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        try:
            settings[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise ValueError(f"{pair!r} is not KEY=VALUE. Write, for example, max_steps=100 or labels=[LTD,TER].")
    return settings


def load_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    if name not in recipe_names():
        raise ValueError(f"There is no recipe {name!r}. Choose from {', '.join(recipe_names())}.")
    settings = read_settings(name) | dict(overrides or {})
    task = read_settings(name)["task"]
    types, parts = setting_types(task), dict[str, Any](recipe={}, model={}, training={})
    homes = {key: part for part in ("training", "model", "recipe") for key in types[part]}
    for key in settings.keys() - {"task"}:
        if key not in homes:
            close = difflib.get_close_matches(key, homes, 3)
            hint = f"Did you mean {' or '.join(close)}?" if close else "docs/cli.md lists the settings."
            raise ValueError(f"{name} has no setting {key!r}. {hint}")
        parts[homes[key]][key] = checked(key, settings[key], types[homes[key]][key])
    return Recipe(name, task, **parts.pop("recipe"), **parts, given=dict(overrides or {}))


def checked(key: str, value: Any, kind: Any) -> Any:
    if key == "labels" and value is not None:
        return [str(label) for label in (value if isinstance(value, list) else str(value).split(","))]
    if value is False and key.endswith("_strategy"):  # YAML reads "no" as false
        return "no"
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{key} cannot be {value!r}: {error.errors()[0]['msg'].lower()}.") from None
