"""Trains both default recipes on the sample, and tries them on rows that they have not seen."""

import tempfile
from pathlib import Path

from kmine import data, training
from kmine.cli.chat import take_turn
from kmine.data import SAMPLE
from kmine.reports.terminal import print_contract

SHORT = {
    "dialogue": {"max_steps": 20, "save_strategy": "no"},
    "classification": {"max_steps": 60, "save_strategy": "no"},
}


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for task, recipe in ("dialogue", "kmine-base"), ("classification", "grounded-spp"):
            training.train(recipe, SAMPLE / task, Path(folder, task), settings=SHORT[task])
        knowledge = SAMPLE / "classification" / "knowledge.jsonl"
        reply = training.load_pipeline(Path(folder, "dialogue"))
        classify = training.load_pipeline(Path(folder, "classification"), knowledge)

        print("Both models trained on a small model-written sample, and saw none of the text below.\n")
        print("K-Mine: a reply, and the sentence that it chose\n")
        for row in data.read_rows(SAMPLE / "dialogue" / "test.jsonl", "dialogue"):
            print(f"you> {row['messages'][-1]['content']}")
            take_turn(reply, row["messages"], row["documents"])
        print("\nGroundedSPP: the flagged clauses, with highlight and rationale\n")
        clauses = [row["text"] for row in data.read_rows(SAMPLE / "classification" / "test.jsonl", "classification")]
        print_contract(clauses, classify(clauses), classify.model.knowledge.entries)
