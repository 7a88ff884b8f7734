"""The model card. It names the data and holds none of it."""

import json
import re
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData


def as_text(value: Any) -> str:
    """Markdown that shows `value` as it is."""
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", str(value))


def model_card(
    repo_id: str,
    usage: str,
    tags: list[str],
    base_model: str | None = None,
    description: str = "",
    dataset: str | None = None,
    rows: dict[str, int] | None = None,
    metrics: dict[str, float] | None = None,
    task: str = "other",
) -> ModelCard:
    """All but the first three arguments come from `config.card`. `dataset` is None for local files."""
    name, source = repo_id.rpartition("/")[2], dataset or "local files"
    results = [
        EvalResult(task, source, source, metric, round(value, 4), dataset_split="validation")
        for metric, value in (metrics or {}).items()
    ]
    data = ModelCardData(
        base_model=base_model,
        datasets=[dataset] if dataset and "/" in dataset else None,
        eval_results=results or None,
        library_name="transformers",
        model_name=name,
        tags=tags,
    )
    sections = [f"# {as_text(name)}", description, usage.replace("REPO", json.dumps(repo_id)), "## Training"]
    if rows:
        table = "".join(f"\n| {as_text(result.metric_type)} | {result.metric_value} |" for result in results)
        sections += [
            f"Trained on {as_text(source)} ({rows['train']:,} rows) and scored on {rows['validation']:,} validation "
            "rows. Scores compare only with others on the same rows.",
            f"| metric | value |\n|---|--:|{table}",
        ]
    else:
        sections.append("No data or scores are recorded for these weights.")
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n" + "\n\n".join(filter(None, map(str.strip, sections))) + "\n")
