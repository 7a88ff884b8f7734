"""ToS-100's published protocol: one model a category, ten folds by contract, the mean over folds.

python tos_ten_folds.py DATA OUTPUT [--recipe NAME] [--labels A CH ...] [--folds N] [--set KEY=VALUE ...]

DATA is `tos100`, or a folder that `kmine data tos100` wrote. Finished runs are reused.
"""

import argparse
from pathlib import Path
from statistics import mean

from kmine import training
from kmine.training.recipes import parse_settings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("output")
parser.add_argument("--recipe", default="grounded-spp")
parser.add_argument("--labels", nargs="+", default=["A", "CH", "CR", "LTD", "TER"])
parser.add_argument("--folds", type=int, default=10)
parser.add_argument("--set", nargs="+", default=[])
args = parser.parse_args()

print("| category | F1 | MRR | folds with the category |\n|---|--:|--:|--:|")
for label in args.labels:
    results = []
    for fold in range(args.folds):
        source, folder = f"{args.data}/fold_{fold}", Path(args.output, f"{label}-{fold}")
        if not (folder / "config.json").exists():
            training.train(args.recipe, source, folder, settings={"labels": [label]} | parse_settings(args.set))
        results.append(training.evaluate(folder, source, "test"))
    scored = [result for result in results if "link_mrr" in result]
    f1, mrr = (mean([result[name] for result in scored] or [float("nan")]) for name in (f"f1_{label}", "link_mrr"))
    print(f"| {label} | {f1:.3f} | {mrr:.3f} | {len(scored)} |", flush=True)
