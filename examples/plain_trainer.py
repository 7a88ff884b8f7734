"""Fine-tune a checkpoint of either model with plain Trainer. It does not need kmine.

python plain_trainer.py CHECKPOINT TRAIN.jsonl OUTPUT [KNOWLEDGE.jsonl]
"""

import sys

from datasets import Dataset
from transformers import AutoModel, AutoProcessor, Trainer, TrainingArguments

checkpoint, rows, output, *knowledge = sys.argv[1:]
model = AutoModel.from_pretrained(checkpoint, trust_remote_code=True)
processor = AutoProcessor.from_pretrained(checkpoint, trust_remote_code=True)
if knowledge:
    model.load_knowledge(processor.load_knowledge(Dataset.from_json(knowledge[0])))

dataset = Dataset.from_json(rows)
dataset = dataset.map(processor.encode, remove_columns=dataset.column_names)
trainer = Trainer(model, TrainingArguments(output), data_collator=processor.collate, train_dataset=dataset)
trainer.train()
trainer.save_model()
