"""What a user would build instead of K-Mine: BART fine-tuned on MiniLM's top sentence.

    python -m tests.benchmarks.dialogue_baseline DATA_FOLDER CORE_MINUTES > baseline.jsonl

Writes test predictions in the format of `kmine predict`. The budget is processor time, summed over cores.
"""

import itertools
import json
import random
import sys
import time

import torch
from datasets import load_dataset
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, set_seed

from kmine.training.trainer import has_bf16
from tests.benchmarks.embedder import embed

BART, RATE, BATCH = "facebook/bart-base", 5e-5, 8


def retrieve(rows):
    """Cosine of each document with the last utterance."""
    pools = [[" : ".join(filter(None, (d["title"], d["text"]))) for d in row["documents"]] for row in rows]
    queries = [row["messages"][-1]["content"] for row in rows]
    vectors = embed([*itertools.chain(*pools), *queries])
    return [torch.stack([vectors[d] for d in pool]) @ vectors[q] for pool, q in zip(pools, queries, strict=True)]


def prompts(rows, cosines):
    return [
        row["documents"][cosine.argmax()]["text"]
        + "".join(f"</s>{message['role']}: {message['content']}" for message in row["messages"][-3:])
        for row, cosine in zip(rows, cosines, strict=True)
    ]


def train(model, tokenizer, rows, seconds):
    deadline = time.process_time() + seconds
    pairs = list(zip(prompts(rows, retrieve(rows)), (row["response"] for row in rows), strict=True))
    optimizer, span = torch.optim.AdamW(model.train().parameters(), fused=True), deadline - time.process_time()
    step, batches = 0, []
    while (left := deadline - time.process_time()) > 0:
        if not batches:  # like lengths together, so that little time goes to padding
            pairs.sort(key=lambda pair: len(pair[0]) + random.uniform(0, 60))
            batches = [pairs[start : start + BATCH] for start in range(0, len(pairs), BATCH)]
            random.shuffle(batches)
        sources, targets = map(list, zip(*batches.pop(), strict=True))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        step += 1
        optimizer.param_groups[0]["lr"] = RATE * min(step / 10, left / span)
        with torch.autocast("cpu", torch.bfloat16, has_bf16()):  # the precision that `kmine train` picks
            loss = model(**batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    print(f"trained on {step * BATCH} turns", file=sys.stderr)


def main(folder, minutes):
    set_seed(0)
    data = load_dataset("json", data_files={split: f"{folder}/{split}.jsonl.gz" for split in ("train", "test")})
    tokenizer, model = AutoTokenizer.from_pretrained(BART), AutoModelForSeq2SeqLM.from_pretrained(BART)
    train(model, tokenizer, data["train"].to_list(), 60 * float(minutes))
    rows = data["test"].to_list()
    cosines = retrieve(rows)
    sources = prompts(rows, cosines)
    for start in range(0, len(rows), 32):
        batch = tokenizer(sources[start : start + 32], padding=True, return_tensors="pt")
        replies = model.eval().generate(**batch, num_beams=1, max_new_tokens=48)
        for index, reply in enumerate(tokenizer.batch_decode(replies, skip_special_tokens=True), start):
            weights = cosines[index].softmax(0).tolist()
            print(json.dumps({"id": rows[index]["id"], "response": reply, "weights": weights, "no_knowledge": 0.0}))


if __name__ == "__main__":
    main(*sys.argv[1:])
