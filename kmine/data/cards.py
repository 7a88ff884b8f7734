"""The card of an exported corpus, whose front matter is also what `load_dataset` reads."""

from collections import defaultdict
from importlib.resources import files

import yaml

from kmine.data.schema import Notes, Row


def dataset_card(corpus: str, counts: dict[str, int], knowledge: list[Row] | None, notes: Notes) -> str:
    _, front, text = (files("kmine.hub_configs") / "datasets" / f"{corpus}.md").read_text("utf-8").split("---\n", 2)
    configs, table = defaultdict(list), ["| config | split | rows |", "|---|---|--:|"]
    parts = {f"{name}.parquet": (*name.rpartition("/")[::2], count) for name, count in counts.items()}
    if knowledge:
        parts["knowledge/train.parquet"] = ("knowledge", "train", len(knowledge))
    for path, (config, split, count) in parts.items():
        configs[config or "default"].append({"split": split, "path": path})
        table.append(f"| {config or 'default'} | {split} | {count:,} |")
    metadata = yaml.safe_load(front)
    metadata["configs"] = [{"config_name": name, "data_files": paths} for name, paths in configs.items()]
    metadata["configs"][0]["default"] = True
    sections = [text.strip(), "## Statistics", "\n".join(table)]
    sections += ["\n".join(f"- {note.capitalize()}: {count:,}" for note, count in notes.items() if count)]
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n\n" + "\n\n".join(sections).strip() + "\n"
