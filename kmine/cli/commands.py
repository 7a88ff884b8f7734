"""One function a command. Each imports only what it needs."""

import json
import os
from pathlib import Path
from typing import Any

from kmine import data as datasets


def show(result: Any, **format: Any) -> None:
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result, **format))


def demo() -> None:
    from kmine.cli.demo import run

    run()


def data(corpus: str, **options: Any) -> None:
    datasets.export(corpus, **options)


def init(recipe: str, data: str | None, settings: list[str], **options: Any) -> None:
    from kmine import training
    from kmine.training.recipes import parse_settings

    training.init(recipe, source=data, settings=parse_settings(settings), **options)


def train(recipe: str, data: str, settings: list[str], **options: Any) -> None:
    from kmine import training
    from kmine.training.recipes import parse_settings

    metrics = training.train(recipe, data, settings=parse_settings(settings), **options)
    show({"split": "validation", **metrics}, indent=2)


def evaluate(checkpoint: str, data: str, **options: Any) -> None:
    from kmine import training

    show(training.evaluate(checkpoint, data, **options), indent=2)


def predict(checkpoint: str, file: str, knowledge: str | None, select_only: bool) -> None:
    from kmine import training

    rows = datasets.read_rows(file, training.task_of(checkpoint))
    for prediction in training.predict(training.load_pipeline(checkpoint, knowledge), rows, select_only):
        show(prediction)


def chat(checkpoint: str, documents: list[str]) -> None:
    sentences = datasets.read_documents(documents)

    from kmine import training
    from kmine.cli.chat import converse

    converse(training.load_pipeline(checkpoint, task="dialogue"), sentences)


def explain(checkpoint: str, file: str, knowledge: str | None, html: str | None) -> None:
    clauses, page = datasets.read_clauses(file), html and Path(html).expanduser()
    if page and page.exists() and any(page.samefile(Path(name).expanduser()) for name in (file, knowledge or file)):
        raise ValueError(f"--html {html} would replace its own input. Name another file.")

    from kmine import training
    from kmine.reports.contract import contract_page
    from kmine.reports.terminal import print_contract

    pipeline = training.load_pipeline(checkpoint, knowledge, task="classification")
    results = clauses, list(training.predict(pipeline, clauses)), pipeline.model.knowledge.entries
    if page:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(contract_page(Path(file).name, *results), encoding="utf-8")
    print_contract(*results)
