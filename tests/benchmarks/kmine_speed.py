"""K-Mine against its literal implementation, in fp32, with BART's dropout and with collation.

python -m tests.benchmarks.kmine_speed DATA/wow-real-pools/test.jsonl.gz [--turns 8] [--random-weights]
"""

import argparse
import gzip
import json
import tempfile

import torch
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import AutoModel, AutoModelForSeq2SeqLM, BartConfig, BertConfig, PreTrainedTokenizerFast

from kmine.models import KMineModel
from tests.benchmarks.timing import DEVICE, Clock, model_settings, on_device, peak_memory
from tests.reference import kmine as paper
from tests.tiny import SPECIAL

REPLY = {"min_new_tokens": 24, "max_new_tokens": 24, "num_beams": 1}
BATCHED = {("selection", "published"), ("selection", "kmine-base"), ("training", "kmine-base")}  # on a CPU


def random_backbones(rows, folder):
    """BART-base's and MiniLM's shapes, with a tokenizer learned from the pools."""
    tokenizer = ByteLevelBPETokenizer()
    texts = [document["text"] for row in rows for document in row["documents"]]
    tokenizer.train_from_iterator(texts, special_tokens=list(SPECIAL.values()), show_progress=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    sizes = {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    bart = BartConfig(d_model=768, attention_dropout=0.1, activation_dropout=0.1, **sizes)
    minilm = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    for name, model in ("bart", AutoModelForSeq2SeqLM.from_config(bart)), ("minilm", AutoModel.from_config(minilm)):
        model.save_pretrained(f"{folder}/{name}")
        PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer, **SPECIAL).save_pretrained(f"{folder}/{name}")
    return {"backbone": f"{folder}/bart"}, {"backbone": f"{folder}/bart", "retriever": f"{folder}/minilm"}


def build(recipe, **overrides):
    settings = model_settings(recipe) | overrides
    return KMineModel.from_backbone(settings.pop("backbone"), **settings).to(DEVICE)


def forget(model):
    for owner in (model.first_stage, model.processor):
        for name in ("memo", "retriever_memo"):
            if hasattr(owner, name):
                getattr(owner, name).values.clear()


def literal_jobs(model):
    def inputs(rows):
        return model.backbone, model.scorer, on_device(paper.collate(model.processor.tokenizer, rows))

    return {
        "selection": torch.no_grad()(lambda rows: paper.fuse(*inputs(rows))),
        "training": lambda rows: paper.forward(*inputs(rows))[0].backward(),
        "reply": lambda rows: paper.generate(*inputs(rows), **REPLY),
    }


def our_jobs(model):
    def inputs(rows):
        return on_device(model.processor.collate(rows))

    return {
        "selection": lambda rows: model.select(**inputs(rows)),
        "training": lambda rows: model(**inputs(rows)).loss.backward(),
        "reply": lambda rows: model.generate(**inputs(rows), **REPLY),
    }


def measure(published, base, rows):
    """The cases take turns, so that a slow spell of the machine hits them all."""
    literal_sizes = (1,) if DEVICE.type == "cpu" else (1, 2, 4, 8)
    cases = [("literal", published, literal_jobs(published), size) for size in literal_sizes]
    ours = {"published": published, "kmine-base": base}
    cases += [(name, model, our_jobs(model), size) for name, model in ours.items() for size in (1, 8)]
    clock, peaks = Clock(), {}
    for job in ("selection", "training", "reply"):
        small = [rows[0] | {"documents": rows[0]["documents"][:8]}]
        for _, model, jobs, _ in cases:
            model.train(job == "training")
            jobs[job](small)  # warm-up
        for start in range(len(rows)):
            for name, model, jobs, size in cases:
                if start % size or (size > 1 and DEVICE.type == "cpu" and (job, name) not in BATCHED):
                    continue
                forget(model)
                model.zero_grad()
                with peak_memory(peaks, (job, name, size)), clock.time(job, name, size):
                    jobs[job](rows[start : start + size])
                if name == "kmine-base":
                    model.zero_grad()
                    with clock.time(job, f"{name}, documents seen before", size):
                        jobs[job]([reworded(row) for row in rows[start : start + size]])
    return clock, peaks


def reworded(row):
    """The same pool with a new last utterance."""
    *earlier, last = row["messages"]
    return row | {"messages": [*earlier, last | {"content": f"So {last['content']}"}]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools")
    parser.add_argument("--turns", type=int, default=8, help="spread evenly over the file")
    parser.add_argument("--random-weights", action="store_true", help="needs no download")
    args = parser.parse_args()
    with gzip.open(args.pools, "rt") as lines:
        every = [row for row in map(json.loads, lines) if row.get("gold")]
    rows = [every[len(every) * index // args.turns] for index in range(args.turns)]
    rows = [row | {"response": row["documents"][row["gold"][0]]["text"]} for row in rows]
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        published, base = random_backbones(every, folder) if args.random_weights else ({}, {})
        models = build("kmine-base-wow", **published), build("kmine-base", **base)
    if DEVICE.type == "cuda":  # a first pass loads the kernels and grows the allocator
        measure(*models, rows)
    clock, peaks = measure(*models, rows)
    print(f"{DEVICE}, {len(rows)} turns, {sum(len(row['documents']) for row in rows) / len(rows):.0f} documents a turn")
    print(
        "| job | model | batch | ms a turn | speed-up | memory, GB | of the literal's |\n|---|---|--:|--:|--:|--:|--:|"
    )
    for (job, name, size), seconds in clock.items():
        best = min(value for key, value in clock.items() if key[:2] == (job, "literal"))
        peak = peaks.get((job, name, size), 0)
        literal = peaks.get((job, "literal", size), peaks[job, "literal", 1])
        memory = f"{peak / 1e9:.2f} | {peak / literal:.2f}" if peak and job == "training" else " | "
        print(f"| {job} | {name} | {size} | {1000 * seconds / len(rows):,.1f} | {best / seconds:.1f}x | {memory} |")


if __name__ == "__main__":
    main()
