"""Recipes, training, evaluation and prediction: what the commands call."""

from kmine.training.checkpoints import task_of
from kmine.training.inference import evaluate, load_pipeline, predict
from kmine.training.run import init, train
from kmine.training.trainer import Trainer, Watch

__all__ = ["Trainer", "Watch", "evaluate", "init", "load_pipeline", "predict", "task_of", "train"]
