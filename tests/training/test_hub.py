"""Checkpoints where kmine is not installed: from a folder, from a loopback Hub, and under another Transformers."""

import json
import os
import re
import shutil

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from kmine import training
from kmine.models.kmine.card import model_card
from tests.hub import loopback_hub
from tests.tiny import ENTRIES
from tests.workshop import KINDS_OF_RECIPE, ROOT, python, weights, without_kmine

ONLY_TORCH_AND_TRANSFORMERS = ("datasets", "evaluate", "accelerate", "peft", "sklearn", "pandas", "wrapt")
PREDICT = """
import json
from transformers import AutoConfig, pipeline

def predict(checkpoint, data, knowledge=True):
    def read(name):
        return [json.loads(line) for line in open(f"{data}/{name}.jsonl")]

    [task] = AutoConfig.from_pretrained(checkpoint, trust_remote_code=True).custom_pipelines
    options = {"knowledge": read("knowledge")} if knowledge and task == "grounded-classification" else {}
    loaded = pipeline(task, checkpoint, trust_remote_code=True, **options)
    print(json.dumps(loaded(read("test"))))
    return loaded
"""


def rounded(text):
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=1e-4))


def predictions(workshop, recipe, checkpoint=None):
    rows = [json.loads(line) for line in (workshop.data(recipe) / "test.jsonl").read_text().splitlines()]
    knowledge = workshop.knowledge if recipe.startswith("grounded") else None
    return training.load_pipeline(checkpoint or workshop.checkpoint(recipe), knowledge)(rows)


def calls(workshop, checkpoint=None, then=""):
    where = checkpoint or workshop.checkpoint
    return "".join(f"predict('{where(r)}', '{workshop.data(r)}'){then.format(r)}\n" for r in KINDS_OF_RECIPE)


def test_inference_needs_only_torch_and_transformers(workshop, tmp_path):
    printed = without_kmine(PREDICT + calls(workshop), blocked=ONLY_TORCH_AND_TRANSFORMERS, folder=tmp_path)
    assert list(map(rounded, printed.splitlines())) == [predictions(workshop, recipe) for recipe in KINDS_OF_RECIPE]


def test_plain_trainer_fine_tunes_saves_and_loads_again(workshop, tmp_path):
    code = PREDICT + "import contextlib, runpy\n"
    for recipe in KINDS_OF_RECIPE:
        base = [workshop.knowledge] if recipe.startswith("grounded") else []
        arguments = ["", workshop.checkpoint(recipe), workshop.data(recipe) / "train.jsonl", recipe, *base]
        code += f"sys.argv = {list(map(str, arguments))}\n"
        code += f"with contextlib.redirect_stdout(sys.stderr): runpy.run_path('{ROOT}/examples/plain_trainer.py')\n"
    printed = without_kmine(code + calls(workshop, str), folder=tmp_path)
    for recipe, line in zip(KINDS_OF_RECIPE, printed.splitlines(), strict=True):
        before, after = weights(workshop.checkpoint(recipe)), weights(tmp_path / recipe)
        assert rounded(line) == predictions(workshop, recipe, tmp_path / recipe)
        assert any(not after[name].equal(before[name]) for name in before)
        assert "metrics" not in json.loads((tmp_path / recipe / "config.json").read_text())["card"]


@pytest.mark.skipif(
    not os.environ.get("KMINE_OLDEST"), reason="KMINE_OLDEST names no folder with the oldest Transformers"
)
def test_checkpoints_cross_between_the_oldest_and_the_newest_transformers(workshop, tmp_path):
    code = PREDICT + "import transformers; assert transformers.__version__.startswith('5.17.')\n"
    code += calls(workshop, then=".save_pretrained({!r})")
    printed = without_kmine(code, folder=tmp_path, env=os.environ | {"PYTHONPATH": os.environ["KMINE_OLDEST"]})
    for recipe, line in zip(KINDS_OF_RECIPE, printed.splitlines(), strict=True):
        assert json.loads((tmp_path / recipe / "config.json").read_text())["transformers_version"].startswith("5.17.")
        assert (
            rounded(line)
            == predictions(workshop, recipe)
            == rounded(json.dumps(predictions(workshop, recipe, tmp_path / recipe)))
        )


def test_every_way_to_push_gives_a_whole_repository(workshop, tmp_path):
    data, output = workshop.data("grounded-spp"), tmp_path / "output"
    output.mkdir()
    shutil.copy(workshop.knowledge, output)
    command = [*workshop.command("grounded-spp", output, data="user/clauses"), "--push-to-hub", "user/by-command"]
    push = f"""
from datasets import Dataset
from huggingface_hub import HfApi
from transformers import AutoModel, Trainer, TrainingArguments
import kmine.cli, kmine.training

HfApi().create_repo("user/clauses", repo_type="dataset")
HfApi().upload_folder(repo_id="user/clauses", repo_type="dataset", folder_path="{data}")
kmine.cli.main({command})
model = AutoModel.from_pretrained("{workshop.checkpoint("kmine-base")}")
model.push_to_hub("user/by-model")
rows = Dataset.from_json("{workshop.data("kmine-base")}/train.jsonl")
rows = rows.map(model.processor.encode, remove_columns=rows.column_names)
for name, trainer in ("by-stock-trainer", Trainer), ("by-trainer", kmine.training.Trainer):
    settings = TrainingArguments(name, push_to_hub=True, max_steps=1, eval_strategy="epoch")
    trainer = trainer(model, settings, model.processor.collate, rows, rows)
    trainer.train()
    trainer.push_to_hub()
"""
    with loopback_hub() as hub:
        python("-c", push, folder=tmp_path, env=hub.env)
        repos = {name: hub.files(f"user/by-{name}") for name in ("command", "model", "trainer", "stock-trainer")}
        code = PREDICT + f"predict('user/by-command', '{data}', knowledge=False)\n"
        code += "".join(f"predict('user/by-{name}', '{workshop.data('kmine-base')}')\n" for name in list(repos)[1:])
        cards = [repos[name]["README.md"].decode() for name in ("command", "model", "trainer")]
        code += "".join(re.search(r"```python\n(.*?)```", card, re.S)[1] for card in cards)
        printed = without_kmine(code, blocked=ONLY_TORCH_AND_TRANSFORMERS, folder=tmp_path, env=hub.env).splitlines()
    assert rounded(printed[0]) == predictions(workshop, "grounded-spp", output)
    assert rounded(printed[1]) == predictions(workshop, "kmine-base")
    assert len(printed) == 7
    assert all(ModelCard(card).data.eval_results for card in cards)
    assert ModelCard(cards[0]).data.datasets == ["user/clauses"]
    assert not any(ENTRIES[0]["text"].encode() in content for content in repos["command"].values())


def test_users_text_stays_text_in_a_card():
    hostile = "<script>|*x* [a](b)\n# `c`"
    card = model_card(hostile, "", [], dataset=hostile, rows={"train": 1, "validation": 1}, metrics={hostile: 1.0})
    page = MarkdownIt("js-default", {"html": True}).render(card.text)
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "h2", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert card.data.eval_results[0].metric_type == hostile
