"""Fits K-Mine's first stage by itself: it learns in seconds from far more turns than BART has time to see."""

import math
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm
from transformers import TrainingArguments

from kmine.models.kmine.first_stage import teacher_loss, teaching_logits
from kmine.models.kmine.modeling_kmine import FIRST_STAGE_INPUTS

MAX_CANDIDATES = 250_000  # over all turns, which bounds the time to embed them
SWAPPED_SHARE = 0.1
EPOCHS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 6, 64, 5e-3, 0.05


def sample_turns(rows: Any, count: int, generator: random.Random) -> Iterator[dict[str, Any]]:
    """Some turns come again with another turn's pool, where the right choice is most often no knowledge."""
    candidates = 0
    for index in generator.sample(range(len(rows)), min(count, len(rows))):
        row = rows[index]
        yield row
        if generator.random() < SWAPPED_SHARE:
            yield row | {"documents": rows[generator.randrange(len(rows))]["documents"], "gold": None}
        if (candidates := candidates + len(row["documents"])) > MAX_CANDIDATES:
            return


def gather_evidence(model: Any, turns: list[dict[str, Any]]) -> list[tuple[Tensor, Tensor]]:
    """[m, FEATURES] and the [m] teaching logits of each turn."""
    examples = []
    for start in tqdm(range(0, len(turns), BATCH), "Reading the pools"):
        batch = model.processor.collate(turns[start : start + BATCH])
        batch = {name: values.to(model.device) for name, values in batch.items()}
        valid = batch["knowledge_ids"][..., 0] >= 0
        evidence = model.first_stage.evidence(valid, *map(batch.get, FIRST_STAGE_INPUTS), batch["response_ids"])
        teacher = teaching_logits(evidence.teacher, batch["gold"] > 0 if "gold" in batch else None)
        examples += [(f[real], t[real]) for f, t, real in zip(evidence.features, teacher, valid, strict=True)]
    return examples


def fit_first_stage(model: Any, rows: Any, count: int, args: TrainingArguments) -> None:
    generator, ranker = random.Random(args.seed), model.first_stage.ranker
    with torch.autocast(args.device.type, torch.bfloat16, args.bf16):  # as Trainer will, which reuses the vectors
        examples = gather_evidence(model, list(sample_turns(rows, count, generator)))
    if not examples:
        return
    optimizer = torch.optim.AdamW(ranker.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * math.ceil(len(examples) / BATCH))
    for _ in range(EPOCHS):
        generator.shuffle(examples)
        for start in range(0, len(examples), BATCH):
            features, teachers = map(list, zip(*examples[start : start + BATCH], strict=True))
            teacher = pad_sequence(teachers, batch_first=True, padding_value=-torch.inf)
            prior = ranker(pad_sequence(features, batch_first=True), teacher.isfinite())
            teacher_loss(prior, teacher).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    model.processor.cut.clear()
