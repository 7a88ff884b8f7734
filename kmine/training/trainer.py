"""Stock `Trainer`, set up from a recipe."""

import math
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import TrainerCallback, TrainerState, TrainingArguments

from kmine.training.recipes import Recipe


class Watch(TrainerCallback):
    """Stops a run whose loss or gradient is not finite, and logs K-Mine's Loc."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        self.locs: list[float] = []
        self.args, self.state = args, state
        self.hook = kwargs["model"].register_forward_hook(self.see)

    def see(self, model: Any, inputs: Any, output: Any) -> None:
        if not model.training or output.loss is None:
            return
        if not output.loss.isfinite():
            parts = output.get("losses") or {key: value for key, value in output.items() if key.endswith("_loss")}
            self.stop(" and ".join(name for name, value in parts.items() if not value.isfinite()) or "the loss")
        if "loc" in output:
            self.locs += output["loc"].tolist()

    def stop(self, what: str) -> None:
        raise FloatingPointError(
            f"Training stopped at step {self.state.global_step}: {what} became NaN or infinite, with learning_rate="
            f"{self.args.learning_rate}. Lower it and head_learning_rate, or train in full precision (bf16=false)."
        )

    def on_log(self, args: TrainingArguments, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        if self.locs and "loss" in kwargs["logs"]:
            kwargs["logs"]["loc"] = state.log_history[-1]["loc"] = sum(self.locs) / len(self.locs)
            self.locs = []

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        saves = control.should_save or control.should_training_stop
        if saves and not all(weight.isfinite().all() for weight in kwargs["model"].parameters()):
            self.stop("a weight")

    def on_train_end(self, *_: Any, **kwargs: Any) -> None:
        self.hook.remove()


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, but the card that it saves and pushes is the model's own."""

    def create_model_card(self, *args: Any, dataset: str | None = None, **kwargs: Any) -> None:  # type: ignore[override]
        if not self.is_world_process_zero():
            return
        model = self.accelerator.unwrap_model(self.model)
        splits: dict[str, Any] = {"train": self.train_dataset, "validation": self.eval_dataset}
        scores = next((entry for entry in self.state.log_history[::-1] if "eval_loss" in entry), None)
        if scores and scores["step"] == self.state.global_step and all(splits.values()):
            timings = ("runtime", "per_second", "preparation_time")
            names = [name for name in scores if name.startswith("eval_") and not name.endswith(timings)]
            model.config.card = (model.config.card or {}) | {
                "dataset": dataset,
                "rows": {name: len(rows) for name, rows in splits.items()},
                "metrics": {name.removeprefix("eval_"): scores[name] for name in names},
            }
        folder = Path(self.args.output_dir or ".")
        model.card(self.hub_model_id or folder.name).save(folder / "README.md")


def has_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    cpu = torch.cpu.get_capabilities()
    return not torch.accelerator.is_available() and bool(cpu.get("avx512_bf16") or cpu.get("amx_bf16"))


def training_arguments(recipe: Recipe, folder: Path) -> TrainingArguments:
    defaults: dict[str, Any] = {
        "use_cpu": not torch.accelerator.is_available(),
        "bf16": has_bf16() and not recipe.training.get("fp16"),
        "dataloader_pin_memory": torch.cuda.is_available(),
        "disable_tqdm": False,
        "logging_steps": 10,
        "prediction_loss_only": True,
        "report_to": "none",
        "save_total_limit": 2,
        # Max fusion without labels never reaches the scorer, and a sampled step can skip any part.
        "ddp_find_unused_parameters": True,
    }
    return TrainingArguments(str(folder), remove_unused_columns=False, **defaults | recipe.training)


def set_length(args: TrainingArguments, recipe: Recipe, rows: int) -> int:
    """Settle the number of steps, and return how many rows they take."""
    batch = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    if args.max_steps <= 0:
        args.max_steps = math.ceil(args.num_train_epochs * math.ceil(rows / batch))
        if "num_train_epochs" not in recipe.given:
            args.max_steps = max(args.max_steps, recipe.min_steps)
            if args.device.type == "cpu" and recipe.max_cpu_steps:
                args.max_steps = min(args.max_steps, recipe.max_cpu_steps)
    if "save_steps" not in recipe.training:  # a kill loses at most a tenth of the run
        args.save_steps = min(500, max(10, args.max_steps // 10))
    return args.max_steps * batch


def parameter_groups(model: Any, args: TrainingArguments, head_learning_rate: float) -> list[dict[str, Any]]:
    """Pretrained parts learn at `learning_rate` and new ones at their own rate. Only matrices decay."""
    groups: dict[tuple[bool, bool], list[Any]] = {}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            groups.setdefault(("backbone." in name, weight.dim() > 1), []).append(weight)
    return [
        {
            "params": weights,
            "lr": args.learning_rate if pretrained else head_learning_rate,
            "weight_decay": args.weight_decay * decays,
        }
        for (pretrained, decays), weights in sorted(groups.items(), reverse=True)
    ]


def build_trainer(
    model: Any, args: TrainingArguments, recipe: Recipe, train: Any, validation: Any, *callbacks: TrainerCallback
) -> Trainer:
    optimizer, options = Trainer.get_optimizer_cls_and_kwargs(args, model)
    options["params"] = parameter_groups(model, args, recipe.head_learning_rate)
    return Trainer(
        model,
        args,
        data_collator=model.processor.collate,
        train_dataset=train,
        eval_dataset=validation,
        optimizer_cls_and_kwargs=(optimizer, options),
        callbacks=[Watch(), *callbacks],
    )
