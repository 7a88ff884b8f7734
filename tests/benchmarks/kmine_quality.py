"""`kmine-base`, trained without gold labels, on the test turns that use knowledge.

python -m tests.benchmarks.kmine_quality DATA WORK [--seeds 1 2] [--split test] [--baseline FILE] [--set KEY=VALUE ...]

DATA holds `wow-pooled` and `wow-real-pools`. FILE is what `dialogue_baseline` wrote. Models in WORK are reused.
"""

import argparse
import json
import random
import time
from pathlib import Path

import numpy as np

from kmine import data, training
from kmine.metrics.predictions import reply_metrics
from kmine.metrics.selection import rank, recall_at_k
from kmine.training.recipes import parse_settings
from tests.benchmarks.dialogue_baseline import retrieve
from tests.workshop import write_rows

FORCED_TURNS = 128


def report(name, metrics):
    print(name, json.dumps({key: round(float(value), 4) for key, value in metrics.items()}), flush=True)


def knowledge_turns(path):
    return [row for row in data.read_rows(path, "dialogue") if row["gold"] or row["gold_text"]]


def hits(rows, predictions, key):
    pairs = zip(rows, predictions, strict=True)
    return np.array([rank(p[key][: len(row["documents"])], row["gold"] or []) == 1 for row, p in pairs], dtype=float)


def recall(rows, scores):
    documents = [values[: len(row["documents"])] for row, values in zip(rows, scores, strict=True)]
    return recall_at_k(documents, [row["gold"] or [] for row in rows], (1, 5))


def forced(pipeline, rows, choose):
    """Reply metrics when the pool is one sentence."""
    replies = pipeline([row | {"documents": [choose(row)]} for row in rows])
    return reply_metrics(list(zip(rows, replies, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--split", default="test")
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--set", nargs="+", default=[])
    args = parser.parse_args()
    for split in ("train", "validation"):
        rows = data.read_rows(args.data / f"wow-pooled/{split}.jsonl.gz", "dialogue")
        write_rows(args.work / f"unlabelled/{split}.jsonl", [row | {"gold": None, "gold_text": None} for row in rows])
    rows = knowledge_turns(args.data / f"wow-pooled/{args.split}.jsonl.gz")
    real, gains = knowledge_turns(args.data / "wow-real-pools/test.jsonl.gz"), []
    for seed in args.seeds:
        if not ((model := args.work / f"seed-{seed}") / "config.json").exists():
            start, settings = time.process_time(), parse_settings(args.set) | {"seed": seed}
            training.train("kmine-base", args.work / "unlabelled", model, settings=settings)
            report(f"seed {seed}", {"processor_minutes": (time.process_time() - start) / 60})
        if not (path := args.work / f"seed-{seed}-{args.split}.json").exists():
            pipeline, generator = training.load_pipeline(model), random.Random(0)
            some = generator.sample([row for row in rows if row["gold"]], FORCED_TURNS)
            results = {
                "pooled": list(training.predict(pipeline, [row | {"response": None} for row in rows], details=True)),
                "real": pipeline(real, select_only=True, details=True),
                "gold only": forced(pipeline, some, lambda row: row["documents"][row["gold"][0]]),
                "random only": forced(pipeline, some, lambda row, pick=generator.choice: pick(row["documents"])),
            }
            path.write_text(json.dumps(results))
        results = json.loads(path.read_text())
        for name, turns in ("pooled", rows), ("real", real):
            for key in ("scores", "prior_scores"):
                report(f"seed {seed}, {name}, {key}", recall(turns, [p[key] for p in results[name]]))
        report(f"seed {seed}, replies", reply_metrics(list(zip(rows, results["pooled"], strict=True))))
        for name in ("gold only", "random only"):
            report(f"seed {seed}, {name}", results[name])
        gains.append(hits(rows, results["pooled"], "scores") - hits(rows, results["pooled"], "prior_scores"))
    gain = np.mean(gains, 0)
    report("gain over the first stage", {"r@1": gain.mean(), "standard_error": gain.std(ddof=1) / len(gain) ** 0.5})
    if args.baseline:
        by_id = {p["id"]: p for p in map(json.loads, args.baseline.read_text().splitlines())}
        report("BART on MiniLM's top sentence", reply_metrics([(row, by_id[row["id"]]) for row in rows]))
        report("MiniLM, pooled", recall(rows, [by_id[row["id"]]["weights"] for row in rows]))
        report("MiniLM, real", recall(real, [cosines.tolist() for cosines in retrieve(real)]))


if __name__ == "__main__":
    main()
