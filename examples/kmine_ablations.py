"""The K-Mine paper's table of variations, and its plot of Loc. Finished runs are reused.

python kmine_ablations.py DATA OUTPUT [KEY=VALUE ...]
"""

import sys
from pathlib import Path

from kmine import data, training
from kmine.reports.loc import plot_loc
from kmine.training.recipes import parse_settings

VARIATIONS = {
    "K-Mine": {},
    "K-Mine-mean": {"fusion": "mean"},
    "K-Mine-max": {"fusion": "max"},
    "K-Mine-max-full": {"fusion": "max", "selection_weight": 0.5},
    "K-Mine-full": {"selection_weight": 0.5},
}
COLUMNS = ("r@1", "perplexity", "f1", "rougeL", "knowledge_f1")

source, output, *overrides = sys.argv[1:]
tests = [name for name in data.load(source, "dialogue").splits if name.startswith("test")]
print(f"| model | data | split | {' | '.join(COLUMNS)} |\n|---|---|---|{'--:|' * len(COLUMNS)}")
for name, variation in VARIATIONS.items():
    for setting, prefix in ("All", ""), ("w/Kn", "wkn_"):
        folder = Path(output, prefix + name)
        if not (folder / "config.json").exists():
            settings = variation | {"with_knowledge_only": bool(prefix)} | parse_settings(overrides)
            training.train("kmine-base-wow", source, folder, settings=settings)
        for split in tests:
            metrics = training.evaluate(folder, source, split)
            cells = " | ".join(f"{metrics[prefix + column]:.3f}" for column in COLUMNS)
            print(f"| {name} | {setting} | {split} | {cells} |", flush=True)
plot_loc({name: Path(output, name) for name in ("K-Mine", "K-Mine-max", "K-Mine-max-full")}, Path(output, "loc.png"))
