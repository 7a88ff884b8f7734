"""Tiny data, each recipe's settings for tiny backbones, and the checkpoints trained from them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from safetensors.torch import load_file

from kmine import training
from kmine.training.recipes import load_recipe, recipe_names
from tests.tiny import ENTRIES, classification_rows, dialogue_rows

ROOT = Path(__file__).parents[1]
DIALOGUE_RECIPES = [name for name in recipe_names() if name.startswith("kmine")]
KINDS_OF_RECIPE = ["kmine-base", "kmine-base-wow", "grounded-spp", "grounded-spp-gru", "grounded-spp-reference"]
WITHOUT_KMINE = "import sys; sys.modules.update(dict.fromkeys({blocked!r}))\n"


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def weights(checkpoint):
    return load_file(Path(checkpoint, "model.safetensors"))


def python(*arguments, folder, env=None):
    """Standard output of a new process that must succeed."""
    env = (env or os.environ) | {"HF_MODULES_CACHE": str(folder / "modules")}
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def without_kmine(code, *arguments, blocked=(), **where):
    """Runs `code` where kmine cannot be imported, and where Transformers' deprecations are errors."""
    code = WITHOUT_KMINE.format(blocked=["kmine", *blocked]) + code
    return python("-W", "error::FutureWarning", "-c", code, *arguments, **where)


class Workshop:
    def __init__(self, backbones, folder):
        self.backbones, self.folder = backbones, folder
        for task, rows in ("dialogue", dialogue_rows), ("classification", classification_rows):
            for seed, (split, count) in enumerate({"train": 24, "validation": 9, "test": 7}.items()):
                write_rows(folder / task / f"{split}.jsonl", [r | {"group": split} for r in rows(seed, count)])
        self.knowledge = write_rows(folder / "classification" / "knowledge.jsonl", ENTRIES)

    def data(self, recipe):
        return self.folder / load_recipe(recipe).task

    def settings(self, recipe, **overrides):
        dialogue = recipe in DIALOGUE_RECIPES
        settings = {"backbone": self.backbones["bart" if dialogue else "bert"], "bf16": False, "max_steps": 3}
        settings |= {"retriever": self.backbones["bert"]} if recipe == "kmine-base" else {}
        sizes = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 1, "warmup_steps": 0}
        return settings | sizes | {"learning_rate": 1e-3} | overrides

    def command(self, recipe, output, data=None, **overrides):
        settings = [f"{key}={value}" for key, value in self.settings(recipe, **overrides).items()]
        return ["train", recipe, "--data", str(data or self.data(recipe)), "--output", str(output), "--set", *settings]

    def train(self, recipe, output, data=None, overwrite=False, **overrides):
        settings = self.settings(recipe, **overrides)
        return training.train(recipe, data or self.data(recipe), output, settings=settings, overwrite=overwrite)

    def checkpoint(self, recipe):
        if not (self.folder / recipe).exists():
            self.train(recipe, self.folder / recipe)
        return self.folder / recipe
