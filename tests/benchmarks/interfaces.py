"""One checkpoint through each interface, against the bare model with its processor.

python -m tests.benchmarks.interfaces CHECKPOINT ROWS_FILE [--knowledge FILE] [--rows N] [--steps N]

Commands run in this process, so they load the checkpoint but import nothing. `start_up` times the imports.
"""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import torch

from kmine import cli, data, training
from kmine.training.building import recipe_for
from kmine.training.trainer import build_trainer, training_arguments
from tests.benchmarks.kmine_speed import forget
from tests.benchmarks.timing import Clock, on_device
from tests.workshop import write_rows


def batches(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def time_prediction(clock, pipeline, rows, command):
    model = pipeline.model
    call = model.generate if hasattr(model, "fuse") else torch.no_grad()(model)
    jobs = {
        "model": lambda: [call(**on_device(model.processor.collate(batch))) for batch in batches(rows, 64)],
        "pipeline": lambda: pipeline(rows),
        "command": lambda: cli.main(command),
    }
    for name, job in jobs.items():
        if hasattr(model, "fuse"):
            forget(model)
        with clock.time(f"predict {len(rows):,}", name):
            job()


def time_training(clock, model, recipe, rows, folder):
    args = training_arguments(recipe, folder)
    steps = batches(rows[: args.max_steps * args.train_batch_size], args.train_batch_size)
    trainer = build_trainer(model, args, recipe, [row for batch in steps for row in batch], None)
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-5, fused=True)
    job = f"train {len(steps)} steps"
    for name in ("model", "Trainer"):
        if hasattr(model, "fuse"):
            forget(model)
        with clock.time(job, name):
            if name == "Trainer":
                trainer.train()
                continue
            for batch in steps:
                with clock.time(job, "of which collation"):
                    inputs = on_device(model.processor.collate(batch))
                model.train()(**inputs).loss.backward()
                optimizer.step()
                optimizer.zero_grad()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("file")
    parser.add_argument("--knowledge")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args()
    rows, clock = data.read_rows(args.file, training.task_of(args.checkpoint))[: args.rows], Clock()
    inputs = [{key: row[key] for key in row.keys() & {"id", "text", "messages", "documents"}} for row in rows]
    pipeline = training.load_pipeline(args.checkpoint, args.knowledge)
    pipeline(inputs[-1])
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        for some in (inputs[:1], inputs):
            command = ["predict", args.checkpoint, str(write_rows(Path(folder, "rows.jsonl"), some))]
            time_prediction(
                clock, pipeline, some, command + (["--knowledge", args.knowledge] if args.knowledge else [])
            )
        recipe = recipe_for(args.checkpoint, {"max_steps": args.steps, "save_strategy": "no", "bf16": False})
        time_training(clock, pipeline.model, recipe, rows, folder)
    for (job, name), seconds in clock.items():
        print(f"| {job} | {name} | {seconds:.3f} s | {seconds / clock[job, 'model']:.3f} |", file=sys.__stdout__)


if __name__ == "__main__":
    main()
