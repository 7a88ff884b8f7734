import io
import json
import runpy
import sys

import pytest
from transformers import AutoModel

from kmine import training
from kmine.cli import main
from tests.tiny import classification_rows, dialogue_rows
from tests.workshop import ROOT, python, write_rows


@pytest.fixture
def kmine(capsys):
    def call(*arguments):
        capsys.readouterr()
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return call


def test_train_prints_only_its_metrics(kmine, workshop, tmp_path):
    printed = json.loads(kmine(*workshop.command("kmine-base-holle", tmp_path)))
    evaluated = json.loads(kmine("evaluate", tmp_path, "--data", workshop.data("kmine-base"), "--split", "validation"))
    assert printed.pop("split") == "validation"
    assert printed == pytest.approx({name: evaluated[name] for name in printed}, rel=1e-4)
    assert json.loads(kmine("evaluate", tmp_path, "--data", workshop.data("kmine-base")))["split"] == "test"


def test_init_saves_a_checkpoint_with_the_bases_labels(kmine, workshop, tmp_path):
    backbone = f"backbone={workshop.backbones['bert']}"
    kmine("init", "grounded-spp", "--knowledge", workshop.knowledge, "--output", tmp_path, "--set", backbone)
    assert AutoModel.from_pretrained(tmp_path).config.label_names == ["LTD", "TER"]


def test_predict_keeps_the_order(kmine, workshop, tmp_path):
    for recipe, rows, options in (
        ("kmine-base", dialogue_rows(7, 70), ["--select-only"]),
        ("grounded-spp", classification_rows(7, 70), ["--knowledge", workshop.knowledge]),
    ):
        printed = kmine("predict", workshop.checkpoint(recipe), write_rows(tmp_path / "rows.jsonl", rows), *options)
        assert [json.loads(line)["id"] for line in printed.splitlines()] == [row["id"] for row in rows]


def test_chat_shows_the_sentence_behind_each_reply(kmine, workshop, tmp_path, monkeypatch):
    (tmp_path / "notes.md").write_text("# Pets\n\nThe cat grows. A dog may close.\n")
    monkeypatch.setattr(sys, "stdin", io.StringIO("the cat\n\nthe dog\n"))
    printed = kmine("chat", workshop.checkpoint("kmine-base"), "--documents", tmp_path / "notes.md")
    sources = [line for line in printed.splitlines() if line.startswith("  [")]
    assert printed.count("kmine> ") == len(sources) == 2
    assert all(line.startswith(("  [Pets", "  [no knowledge")) for line in sources)


def test_explain_prints_and_writes_the_flagged_clauses(kmine, workshop, tmp_path):
    model = AutoModel.from_pretrained(workshop.checkpoint("grounded-spp"))
    model.config.label_thresholds = {"LTD": 0.0, "TER": 1.0}
    model.save_pretrained(tmp_path / "model")
    (tmp_path / "terms.txt").write_text("We are not liable. <script>You agree.</script>\n")
    arguments = ["explain", tmp_path / "model", tmp_path / "terms.txt", "--knowledge", workshop.knowledge, "--html"]
    printed, page = kmine(*arguments, tmp_path / "page.html"), (tmp_path / "page.html").read_text()
    assert all("liable" in text and ("e0" in text or "e3" in text) for text in (printed, page))
    assert "<script>" not in page
    with pytest.raises(SystemExit, match="replace its own input"):
        kmine(*arguments, tmp_path / "terms.txt")


@pytest.mark.parametrize(
    "command, message",
    [
        ("train kmine-bass --data {dialogue} --output out", "Choose from .*kmine-base"),
        ("train {bart} --data {dialogue} --output out", "not a kmine checkpoint.*--set backbone="),
        ("train grounded-spp --data {clauses}/train.jsonl --output out", "two values of 'group'"),
        ("init grounded-spp --output out", "--knowledge FILE"),
        ("evaluate {spp} --data {clauses} --split dev", "no split 'dev'"),
        ("predict {spp} {clauses}/test.jsonl", "--knowledge FILE"),
        ("predict ./nowhere {clauses}/test.jsonl", "no checkpoint is there"),
        ("chat {spp} --documents {clauses}/test.jsonl", "needs a dialogue model"),
    ],
)
def test_mistakes_name_the_fix(kmine, workshop, command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {"dialogue": workshop.data("kmine-base"), "clauses": workshop.data("grounded-spp"), **workshop.backbones}
    with pytest.raises(SystemExit, match=message):
        kmine(*command.format(spp=workshop.checkpoint("grounded-spp"), **paths).split())


def test_help_imports_nothing_heavy(tmp_path):
    code = "import sys, kmine.cli; kmine.cli.build_parser().format_help(); print(*sys.modules)"
    assert not {"torch", "transformers", "datasets", "numpy"} & set(python("-c", code, folder=tmp_path).split())


def example(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name))
    return capsys.readouterr().out.splitlines()


def test_example_ks_roberta(workshop, tmp_path, monkeypatch, capsys):
    arguments = [workshop.data("kmine-base"), tmp_path, "--backbone", workshop.backbones["roberta"], "--max-steps", 1]
    assert json.loads(example("ks_roberta.py", arguments, monkeypatch, capsys)[-1])["r@10"] == 1


def test_example_ablations(workshop, tmp_path, monkeypatch, capsys):
    settings = [f"{key}={value}" for key, value in workshop.settings("kmine-base-wow", max_steps=1).items()]
    lines = example("kmine_ablations.py", [workshop.data("kmine-base"), tmp_path, *settings], monkeypatch, capsys)
    assert sum(line.startswith("| K-Mine") for line in lines) == 10
    assert (tmp_path / "loc.png").stat().st_size


def test_example_ten_folds(kmine, workshop, shared_data, tmp_path, monkeypatch, capsys):
    kmine("data", "tos100", "--source", shared_data / "tos", "--output", tmp_path / "tos")
    settings = ["--set", f"backbone={workshop.backbones['bert']}", "max_steps=1"]
    arguments = [tmp_path / "tos", tmp_path, "--labels", "LTD", "--folds", 1, *settings]
    row = example("tos_ten_folds.py", arguments, monkeypatch, capsys)[-1]
    assert f"| LTD | {training.evaluate(tmp_path / 'LTD-0', tmp_path / 'tos/fold_0')['f1_LTD']:.3f} |" in row
