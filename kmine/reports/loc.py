"""The paper's figure of Loc over training."""

import json
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure


def plot_loc(checkpoints: Mapping[str, str | Path], output: str | Path) -> Figure:
    """One line for each named folder that `kmine train` wrote. Needs the `plot` extra."""
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    for name, folder in checkpoints.items():
        log = [entry for entry in json.loads(Path(folder, "training_log.json").read_bytes()) if "loc" in entry]
        axes.plot([entry["step"] for entry in log], [entry["loc"] for entry in log], label=name)
    axes.set(xlabel="step", ylabel="Loc", ylim=(-0.02, 1.02))
    for label in axes.legend().get_texts():
        label.set_parse_math(False)
    figure.savefig(output, dpi=150)
    return figure
