"""GroundedSPP against pyhighlights, in fp32, with the same encoder, dropout, base and shuffled batches of 16.

python -m tests.benchmarks.grounded_spp_speed TOS_DATASET [--batches 8]

Training is a whole step: forward, backward and fused AdamW. Tokenising is left out for both.
"""

import argparse
import random

import torch

from kmine import data
from kmine.models import GroundedSPPModel
from tests.benchmarks.timing import DEVICE, Clock, model_settings, on_device, peak_memory, resident

RECIPES = ("grounded-spp", "grounded-spp-gru", "grounded-spp-reference")


def build(recipe, entries):
    settings = model_settings(recipe)
    labels = dict(enumerate(sorted({entry["label"] for entry in entries})))
    model = GroundedSPPModel.from_backbone(settings.pop("backbone"), id2label=labels, **settings).to(DEVICE)
    model.load_knowledge(model.processor.load_knowledge(entries))
    return model


def stepper(model, loss):
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-5, fused=True)

    def step(batch):
        loss(batch).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def compare(recipe, entries, batches):
    from tests.peer import build_peer, peer_inputs

    model, settings, clock = build(recipe, entries), model_settings(recipe), Clock()
    peer = build_peer(model, settings["backbone"]).to(DEVICE)
    for module in peer.modules():
        if isinstance(module, torch.nn.Dropout) and settings.get("dropout") is not None:
            module.p = settings["dropout"]
    ours = [on_device(model.processor.collate(rows)) for rows in batches]
    theirs = []
    for rows, batch in zip(batches, ours, strict=True):
        links = torch.tensor([[entry["id"] in row["links"] for entry in entries] for row in rows]).long()
        theirs.append(peer_inputs(batch, links.amax(1), links).to(DEVICE))
    jobs = {
        "inference": (torch.no_grad()(lambda batch: model(**batch)), torch.no_grad()(peer)),
        "training": (
            stepper(model, lambda batch: model(**batch).loss),
            stepper(peer, lambda batch: peer.compute_loss(batch, peer(batch))[0]),
        ),
    }
    for job, calls in jobs.items():
        model.train(job == "training"), peer.train(job == "training")
        for index, inputs in enumerate(zip(ours, theirs, strict=True)):
            for side, call, batch in zip(("ours", "peer"), calls, inputs, strict=True):
                with clock.time(job if index else "warm-up", side):
                    call(batch)
        fast, slow = (16 * (len(batches) - 1) / clock[job, side] for side in ("ours", "peer"))
        print(f"| `{recipe}` | {job} | {slow:.1f} | {fast:.1f} | {fast / slow:.1f}x |", flush=True)


def large_bases(entries, rows):
    from kmine.models import GroundedClassificationPipeline

    print("| entries | encoding the base, s | clauses a second | peak of the process, GB |\n|--:|--:|--:|--:|")
    for size in (500, 5000):
        base = [entries[index % len(entries)] | {"id": index} for index in range(size)]
        model, clock = build(RECIPES[0], base), Clock()
        pipeline = GroundedClassificationPipeline(model=model, processor=model.processor, device=DEVICE)
        with peak_memory({}, size):
            with clock.time("base"):
                pipeline(rows[0])
            with clock.time("rows"):
                pipeline(rows)
        speed, peak = len(rows) / clock["rows",], resident("VmHWM") / 1e9
        print(f"| {size:,} | {clock['base',]:.1f} | {speed:.1f} | {peak:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--batches", type=int, default=8)
    args = parser.parse_args()
    corpus = data.load(args.dataset, "classification")
    rows = random.Random(0).sample(corpus.splits["train"].to_list(), 16 * (args.batches + 1))
    torch.manual_seed(0)
    large_bases(corpus.knowledge, rows)
    print("\n| recipe | job | pyhighlights, clauses a second | kmine | speed-up |\n|---|---|--:|--:|--:|")
    for recipe in RECIPES:
        compare(recipe, corpus.knowledge, [rows[start : start + 16] for start in range(0, len(rows), 16)])


if __name__ == "__main__":
    main()
