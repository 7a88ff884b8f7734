"""What the speed benchmarks share."""

import ctypes
import re
import time
from collections import defaultdict
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import torch
import yaml
from transformers import TrainingArguments

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
NOT_THE_MODELS = {"task", "head_learning_rate", "min_steps", "max_cpu_steps", "flagged_share", "fit_thresholds"}


def model_settings(recipe):
    """Read here, since `kmine.training` needs `datasets`."""
    settings = yaml.safe_load((files("kmine.hub_configs") / recipe / "recipe.yaml").read_text())
    inherited = model_settings(settings.pop("extends")) if "extends" in settings else {}
    others = NOT_THE_MODELS | TrainingArguments.__dataclass_fields__.keys()
    return inherited | {key: value for key, value in settings.items() if key not in others}


def on_device(batch):
    return {name: values.to(DEVICE) for name, values in batch.items()}


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextmanager
def peak_memory(peaks, key):
    """Records the most bytes that the block needed above what was held before it. On a CPU it needs Linux."""
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    else:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
    yield
    peak = torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else resident("VmHWM")
    peaks[key] = max(peaks.get(key, 0), peak - before)


class Clock(defaultdict):
    """Seconds by key."""

    def __init__(self):
        super().__init__(float)

    @contextmanager
    def time(self, *key):
        torch.get_device_module(DEVICE).synchronize()
        start = time.perf_counter()
        yield
        torch.get_device_module(DEVICE).synchronize()
        self[key] += time.perf_counter() - start
