"""Reading checkpoints, and an output folder in which neither a run nor a finished model is lost."""

import json
import shutil
from pathlib import Path
from typing import Any

from huggingface_hub.errors import HFValidationError
from transformers import AutoModel, PreTrainedConfig, TrainerCallback, TrainerState, TrainingArguments

from kmine.data import Task
from kmine.models import GroundedSPPModel, KMineModel

TASKS: dict[str, Task] = {"kmine": "dialogue", "grounded_spp": "classification"}
MODELS: dict[Task, Any] = {"dialogue": KMineModel, "classification": GroundedSPPModel}
FINISHED = ("config.json", "model.safetensors", "README.md", "tokenizer.json", "training_log.json")


def read_config(checkpoint: str | Path) -> dict[str, Any]:
    """A kmine checkpoint's config, without running any of its code."""
    try:
        config = PreTrainedConfig.get_config_dict(str(checkpoint))[0]
    except OSError, HFValidationError:
        config = {}
    if not config:
        raise ValueError(f"{checkpoint}: no checkpoint is there. Give a folder with a config.json, or a Hub id.")
    if config.get("model_type") not in TASKS:
        raise ValueError(
            f"{checkpoint} is a {config.get('model_type')} model, not a kmine checkpoint. "
            f"Train one on it: kmine train RECIPE --set backbone={checkpoint}"
        )
    return config


def task_of(checkpoint: str | Path) -> Task:
    return TASKS[read_config(checkpoint)["model_type"]]


def load_model(checkpoint: str | Path, **settings: Any) -> Any:
    read_config(checkpoint)
    model = AutoModel.from_pretrained(str(checkpoint), trust_remote_code=False, **settings)
    if model.processor is None:
        raise ValueError(f"{checkpoint} has no processor. Add it with `processor.save_pretrained`.")
    return model


class Output(TrainerCallback):
    """The folder of a finished checkpoint. An unfinished run lives in its `_training`, and in nothing else."""

    def __init__(self, folder: str | Path, overwrite: bool) -> None:
        self.folder, self.overwrite = Path(folder).expanduser(), overwrite
        self.work = self.folder / "_training"
        self.run = ""
        if self.folder.is_file():
            raise ValueError(f"{folder} is a file. Name a folder for the output.")
        # A run that was killed while it moved its files in has already been allowed to replace these.
        if not (overwrite or (self.work / "moving").exists()):
            self.refuse_to_replace(FINISHED)

    def refuse_to_replace(self, names: Any) -> None:
        if taken := [name for name in names if (self.folder / name).exists()]:
            raise ValueError(f"{self.folder} already holds {taken[0]}. Name another folder, or pass --overwrite.")

    def resume_point(self, run: dict[str, Any]) -> str | None:
        """The last whole checkpoint of this same run."""
        self.run = json.dumps(run, sort_keys=True, default=str)
        whole = sorted(self.work.glob("checkpoint-*/whole"), key=lambda path: int(path.parent.name.split("-")[1]))
        same = [marker for marker in whole if marker.read_text(encoding="utf-8") == self.run]
        if len(same) < len(whole) and not self.overwrite:
            raise ValueError(
                f"{self.folder} holds an unfinished run with other settings or data. "
                "Repeat its command to resume it, or pass --overwrite to start again."
            )
        return str(same[-1].parent) if same else None

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        """Left in place, a half-written or foreign checkpoint would push a whole one out of Trainer's rotation."""
        for checkpoint in self.work.glob("checkpoint-*") if state.is_world_process_zero else ():
            marker = checkpoint / "whole"
            if not marker.exists() or marker.read_text(encoding="utf-8") != self.run:
                shutil.rmtree(checkpoint)

    def on_save(self, args: TrainingArguments, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        args.distributed_state.wait_for_everyone()  # type: ignore[attr-defined]
        if state.is_world_process_zero:
            marker = self.work / f"checkpoint-{state.global_step}" / "whole.part"
            marker.write_text(self.run, encoding="utf-8")
            marker.replace(marker.with_suffix(""))

    def finish(self, model: Any, log: list[dict[str, Any]]) -> None:
        """Save beside the run, then move in, the config last."""
        staged = self.work / "final"
        shutil.rmtree(staged, ignore_errors=True)
        model.save_pretrained(staged)
        model.card(self.folder.resolve().name).save(staged / "README.md")
        if log:
            (staged / "training_log.json").write_text(json.dumps(log, indent=1), encoding="utf-8")
        if not (self.overwrite or (self.work / "moving").exists()):
            self.refuse_to_replace(path.name for path in staged.iterdir())
        (self.work / "moving").touch()
        (self.folder / "config.json").unlink(missing_ok=True)
        for path in sorted(staged.rglob("*"), key=lambda path: (path.name == "config.json", path)):
            target = self.folder / path.relative_to(staged)
            target.mkdir(exist_ok=True) if path.is_dir() else path.replace(target)
        (self.work / "moving").unlink()
        shutil.rmtree(self.work)
