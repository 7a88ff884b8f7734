"""The K-Mine paper's KS-RoBERTa baseline: a stock multiple-choice model that ranks a pool, trained on gold labels.

python ks_roberta.py DATA OUTPUT [--backbone NAME] [--max-steps N]
"""

import argparse
import json
import random

import torch
from transformers import AutoModelForMultipleChoice, AutoTokenizer, Trainer, TrainingArguments

from kmine import data
from kmine.metrics.selection import recall_at_k
from kmine.models.kmine.processing_kmine import NO_KNOWLEDGE, document_text

RIVALS = 15

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("output")
parser.add_argument("--backbone", default="FacebookAI/roberta-base")
parser.add_argument("--max-steps", type=int, default=-1)
args = parser.parse_args()
splits = data.load(args.data, "dialogue").splits
tokenizer = AutoTokenizer.from_pretrained(args.backbone)
model = AutoModelForMultipleChoice.from_pretrained(args.backbone)


def pool(row):
    """The candidates, and the right ones among them."""
    right = [len(row["documents"])] if row["gold"] == [] else row["gold"] or []
    return [*map(document_text, row["documents"]), NO_KNOWLEDGE], right


def encode(row, candidates):
    history = tokenizer.eos_token.join(message["content"] for message in row["messages"][-3:][::-1])
    pairs = tokenizer(candidates, [history] * len(candidates), padding=True, truncation=True, max_length=128)
    return {name: torch.tensor(values)[None] for name, values in pairs.items()}


def collate(rows):
    [row] = rows
    candidates, right = pool(row)
    rivals = [text for index, text in enumerate(candidates) if index not in right]
    choices = [candidates[right[0]], *random.sample(rivals, min(RIVALS, len(rivals)))]
    return encode(row, choices) | {"labels": torch.tensor([0])}


settings = TrainingArguments(
    args.output,
    learning_rate=2e-5,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=64,
    max_steps=args.max_steps,
    remove_unused_columns=False,
)
labelled = splits["train"].filter(lambda gold: gold is not None, input_columns="gold")
trainer = Trainer(model, settings, data_collator=collate, train_dataset=labelled)
trainer.train()
trainer.save_model()

for name in sorted(name for name in splits if name.startswith("test")):
    scores, references = [], []
    for row in splits[name]:
        if row["gold"] is not None or row["gold_text"]:
            candidates, right = pool(row)
            inputs = {key: values.to(model.device) for key, values in encode(row, candidates).items()}
            with torch.no_grad():
                scores.append(model.eval()(**inputs).logits[0].tolist())
            references.append(right)
    print(json.dumps({"split": name, **recall_at_k(scores, references)}))
