"""GroundedSPP and its baselines on folds by contract, with the test predictions pooled.

python -m tests.benchmarks.grounded_spp_quality TOS_SOURCE WORK SYSTEM [SYSTEM ...] [--folds 5] [--set KEY=VALUE ...]

TOS_SOURCE has the corpus and `dev_folds.json`. A SYSTEM is a recipe, `svm`, `full-text`, or `hidden`: `grounded-spp`
trained without that file's hidden entries. Predictions are kept in WORK and reused.
"""

import argparse
import json
import sys
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from transformers import AutoModel, AutoTokenizer, Trainer, set_seed

from kmine import data, training
from kmine.metrics.classification import f1, indicators, label_f1
from kmine.metrics.links import link_f1, link_mrr
from kmine.metrics.predictions import classification_metrics
from kmine.models.grounded_spp.encoders import TransformerEncoder
from kmine.models.grounded_spp.words import split_words
from kmine.training.recipes import load_recipe, parse_settings
from kmine.training.rows import repeat_flagged
from kmine.training.thresholds import best_threshold
from kmine.training.trainer import parameter_groups, set_length, training_arguments
from tests.benchmarks.embedder import MINILM, embed
from tests.workshop import write_rows

LABELS = ["A", "CH", "CR", "LTD", "TER"]


def column(rows, name):
    return [row[name] for row in rows]


def named(matrix, names):
    return [[name for name, on in zip(names, row, strict=True) if on] for row in matrix]


def svm(splits, entries, folder):
    """One class-balanced SVM for each label and one for each entry. The entries, being rarer, need more restraint."""
    found = {}
    for key, names, min_df, cost in ("labels", LABELS, 1, 1.0), ("links", column(entries, "id"), 2, 0.3):
        vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=min_df)
        train = vectorizer.fit_transform(column(splits["train"], "text"))
        test = vectorizer.transform(column(splits["test"], "text"))
        targets = indicators(column(splits["train"], key), names).T
        fitted = [LinearSVC(C=cost, class_weight="balanced").fit(train, y) if y.any() else None for y in targets]
        found[key] = named(np.stack([m.predict(test) if m else np.zeros(test.shape[0]) for m in fitted], 1), names)
    return [{"labels": labels, "links": links} for labels, links in zip(*found.values(), strict=True)]


class FullText(torch.nn.Module):
    def __init__(self, dropout):
        super().__init__()
        rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
        self.encoder = TransformerEncoder(AutoModel.from_pretrained(MINILM, **rates))
        self.head = torch.nn.Linear(self.encoder.size, len(LABELS))
        torch.nn.init.constant_(self.head.bias, -2.5)

    def forward(self, input_ids, attention_mask, labels):
        logits = self.head(self.encoder.pool(self.encoder(input_ids, attention_mask), attention_mask[:, None])[:, 0])
        return {"loss": torch.nn.functional.binary_cross_entropy_with_logits(logits, labels), "logits": logits}


def full_text(splits, entries, folder):
    """The same encoder on the whole clause, with `grounded-spp`'s schedule, sampling and threshold fitting."""
    set_seed(42)
    recipe, tokenizer = load_recipe("grounded-spp", {"save_strategy": "no"}), AutoTokenizer.from_pretrained(MINILM)
    model, args = FullText(recipe.model["dropout"]), training_arguments(recipe, folder)
    model.encoder.get_input_embeddings().requires_grad_(not recipe.model["freeze_embeddings"])

    def collate(rows):
        texts = [" ".join(split_words(row["text"])[0]) for row in rows]
        batch = tokenizer(texts, padding=True, return_token_type_ids=False, return_tensors="pt")
        return {**batch, "labels": torch.tensor(indicators(column(rows, "labels"), LABELS)).float()}

    rows = repeat_flagged(splits["train"], recipe.flagged_share)
    set_length(args, recipe, len(rows))
    args.prediction_loss_only = False
    optimizer = torch.optim.AdamW(parameter_groups(model, args, recipe.head_learning_rate), fused=True)
    trainer = Trainer(model, args, collate, rows, optimizers=(optimizer, None))
    trainer.train()
    validation, test = (1 / (1 + np.exp(-trainer.predict(splits[name]).predictions)) for name in ("validation", "test"))
    true = indicators(column(splits["validation"], "labels"), LABELS)
    threshold = best_threshold(lambda at: f1(validation > at, true, 0).mean())
    return [{"labels": labels} for labels in named(test > threshold, LABELS)]


def recipe_system(recipe, settings, hidden=()):
    def run(splits, entries, folder):
        write_rows(folder / "data/knowledge.jsonl", [entry for entry in entries if entry["id"] not in hidden])
        for name in ("train", "validation"):
            rows = [row | {"links": [link for link in row["links"] if link not in hidden]} for row in splits[name]]
            write_rows(folder / f"data/{name}.jsonl", rows)
        start = time.process_time()
        training.train(recipe, folder / "data", folder / "model", settings=settings, overwrite=True)
        print(f"{folder.name}: {time.process_time() - start:.0f} processor seconds")
        pipeline = training.load_pipeline(folder / "model", write_rows(folder / "all.jsonl", entries))
        return list(training.predict(pipeline, splits["test"], details=True))

    return run


def hidden_mrr(rows, scores, entries, hidden):
    """The rank of a clause's best hidden link among all entries but its other links."""
    ids = column(entries, "id")
    ranked = [
        (
            [-np.inf if id in set(row["links"]) - hidden else score for id, score in zip(ids, values, strict=True)],
            [ids.index(link) for link in hidden & set(row["links"])],
        )
        for row, values in zip(rows, scores, strict=True)
    ]
    return link_mrr(*zip(*ranked, strict=True))["link_mrr"]


def hidden_metrics(rows, predictions, entries, hidden):
    rows, predictions = zip(
        *((r, p) for r, p in zip(rows, predictions, strict=True) if hidden & set(r["links"])), strict=True
    )
    vectors = embed(column(rows, "text") + column(entries, "text"))
    base = torch.stack([vectors[entry["text"]] for entry in entries])
    return {
        "clauses": len(rows),
        "mrr": hidden_mrr(rows, [p["entry_scores"].values() for p in predictions], entries, hidden),
        "untrained_cosine_mrr": hidden_mrr(rows, [(base @ vectors[r["text"]]).tolist() for r in rows], entries, hidden),
    }


def share_gap(rows, predictions):
    """Unfair minus fair share of words kept, within bands of ten words, weighted by the unfair clauses in each."""
    bands = {}
    for row, p in zip(rows, predictions, strict=True):
        bands.setdefault(p["words"] // 10, ([], []))[bool(row["labels"])].append(p["words_kept"] / p["words"])
    both = [(np.mean(unfair) - np.mean(fair), len(unfair)) for fair, unfair in bands.values() if fair and unfair]
    return np.average([gap for gap, _ in both], weights=[count for _, count in both])


def most_frequent(train, predictions):
    """Each predicted label's most frequent rationale in training."""
    ranked = [link for link, _ in Counter(link for row in train for link in row["links"]).most_common()]
    return [
        [next(link for link in ranked if link.startswith(f"{label}-")) for label in p["labels"]] for p in predictions
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--set", nargs="+", default=[])
    args = parser.parse_args()
    if not (args.work / "corpus").exists():
        data.export("tos100", args.work / "corpus", source=args.source)
    corpus = data.load(args.work / "corpus", "classification")
    every, entries = [row for split in corpus.splits.values() for row in split], corpus.knowledge
    plan, settings = json.loads((args.source / "dev_folds.json").read_text()), parse_settings(args.set)
    hidden = set(plan["hidden_entries"])
    systems = {"svm": svm, "full-text": full_text, "hidden": recipe_system("grounded-spp", settings, hidden)}
    for name in args.systems:
        rows, predictions, frequent = [], [], []
        for index, fold in enumerate(plan["folds"][: args.folds]):
            splits = {split: [row for row in every if row["group"] in groups] for split, groups in fold.items()}
            if not (path := args.work / f"{name}-{index}.json").exists():
                with redirect_stdout(sys.stderr):
                    run = systems.get(name) or recipe_system(name, settings)
                    path.write_text(json.dumps(run(splits, entries, path.with_suffix(""))))
            found = json.loads(path.read_text())
            rows, predictions = rows + splits["test"], predictions + found
            frequent += most_frequent(splits["train"], found)
        if name == "hidden":
            metrics = hidden_metrics(rows, predictions, entries, hidden)
        elif name in systems:
            metrics = label_f1(column(predictions, "labels"), column(rows, "labels"))
            metrics |= link_f1(column(predictions, "links"), column(rows, "links")) if name == "svm" else {}
        else:
            metrics = classification_metrics(rows, predictions) | {"share_gap": share_gap(rows, predictions)}
            metrics["flagged_without_rationale"] = np.mean([not p["rationales"] for p in predictions if p["labels"]])
        metrics["most_frequent_link_f1"] = link_f1(frequent, column(rows, "links"))["link_f1"]
        print(name, json.dumps({key: round(float(value), 3) for key, value in metrics.items()}), flush=True)


if __name__ == "__main__":
    main()
