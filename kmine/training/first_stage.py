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
SCALES = [2 ** (step / 2) for step in range(15)]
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


def evidence_of(model: Any, batch: dict[str, Tensor]) -> list[tuple[Tensor, Tensor]]:
    """[m, FEATURES] and the [m] teaching logits of each turn."""
    valid = batch["knowledge_ids"][..., 0] >= 0
    evidence = model.first_stage.evidence(valid, *map(batch.get, FIRST_STAGE_INPUTS), batch["response_ids"])
    teacher = teaching_logits(evidence.teacher, batch["gold"] > 0 if "gold" in batch else None)
    return [(f[real], t[real]) for f, t, real in zip(evidence.features, teacher, valid, strict=True)]


def batches(model: Any, rows: Any, doing: str) -> Iterator[dict[str, Tensor]]:
    for start in tqdm(range(0, len(rows), BATCH), doing):
        batch = model.processor.collate([rows[index] for index in range(start, min(start + BATCH, len(rows)))])
        yield {name: values.to(model.device) for name, values in batch.items()}
    model.processor.cut.clear()


def fit_first_stage(model: Any, rows: Any, count: int, args: TrainingArguments) -> None:
    generator, ranker = random.Random(args.seed), model.first_stage.ranker
    with torch.autocast(args.device.type, torch.bfloat16, args.bf16):  # as Trainer will, which reuses the vectors
        pools = batches(model, list(sample_turns(rows, count, generator)), "Reading the pools")
        examples = [example for batch in pools for example in evidence_of(model, batch)]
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


@torch.no_grad()
def scale_scorer(model: Any, rows: Any) -> float:
    """Weigh K-Mine's own score against the prior, by what the responses of held-out turns used.

    A short run leaves the scorer pointing the right way, but far too small to change a choice.
    """
    losses = torch.zeros(len(SCALES), device=model.device)
    for batch in batches(model, rows, "Weighing the scorer"):
        output, teachers = model.eval().select(**batch), [teacher for _, teacher in evidence_of(model, batch)]
        prior, best = output.prior_scores.topk(min(model.config.shortlist_size, output.prior_scores.shape[1]))
        own = (output.knowledge_scores.gather(1, best) - prior).nan_to_num()
        used = pad_sequence([teacher.softmax(0) for teacher in teachers], batch_first=True).gather(1, best)
        chances = torch.stack([prior + scale * own for scale in SCALES]).log_softmax(-1)
        losses -= (used * chances.masked_fill(used == 0, 0)).sum((1, 2))
    # A scale must win by a clear margin, which a handful of turns cannot give.
    scale = SCALES[int(losses.argmin())] if losses[0] - losses.min() > 1 else 1.0
    model.scorer.weight.mul_(scale)
    return scale
