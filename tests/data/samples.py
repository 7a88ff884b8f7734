"""Made-up rows and corpora, in each source's own layout."""

import csv
import json
import random
import string

CATEGORIES = ("A", "CH", "CR", "LTD", "TER")


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows({k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()} for row in rows)
    return path


def chat(*utterances):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(utterances)]


def turn(**changes):
    return {"messages": chat("Carrots?"), "documents": ["A root.", "Orange."], "response": "A root!"} | changes


def clause(**changes):
    return {"text": "We may close your account.", "labels": ["TER"]} | changes


def write_tos(folder, contracts=10):
    """Each contract has a fair clause and an unfair one. Fold k tests on contract 9 - k."""
    rows = []
    for number in range(contracts):
        fair = dict.fromkeys(CATEGORIES, 0) | {f"{label}_targets": "" for label in CATEGORIES}
        fair |= {"document": f"Firm{number}", "document_ID": number, "text": "welcome ."}
        rows += [fair, fair | {"text": "we are not liable .", "LTD": 1, "LTD_targets": [1, 0, 1]}]
    (folder / "KB").mkdir(parents=True)
    write_csv(folder / "dataset.csv", [{"Unnamed: 0": 100 + index} | row for index, row in enumerate(rows)])
    for label in CATEGORIES:
        (folder / "KB" / f"{label}_KB.txt").write_text(f"first reason for {label}\nsecond reason for {label}")
    folds = {f"fold_{k}": {"test": [9 - k]} for k in range(10)}
    (folder / "tos_100_splits_10_kfold.json").write_text(json.dumps(folds))
    return folder


def write_wow(path, dialogues):
    """Dialogues of about 56 kB, as in the real train.json."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5_000)]
    sentences = [" ".join(rng.choices(words, k=23)) + "." for _ in range(min(200 * dialogues, 50_000))]
    with path.open("w") as file:
        for number in range(dialogues):
            passage, dialog = rng.choices(sentences, k=9), []
            for index in range(9):
                retrieved = [{rng.choice(words): rng.choices(sentences, k=rng.randint(3, 8))} for _ in range(7)]
                dialog.append({"speaker": "Apprentice", "text": rng.choice(sentences), "retrieved_passages": retrieved})
                if (index + number) % 2:
                    dialog[-1] |= {"speaker": "Wizard", "checked_sentence": {"chosen_Topic_0": rng.choice(passage)}}
            dialogue = {"chosen_topic": "Topic", "chosen_topic_passage": passage, "dialog": dialog}
            file.write(("," if number else "[") + json.dumps(dialogue))
        file.write("]")
    return path
