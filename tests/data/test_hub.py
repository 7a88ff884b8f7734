import json
import subprocess
import sys

import pytest

from tests.data.samples import clause, write_jsonl, write_tos
from tests.data.test_corpora import holle_chat
from tests.hub import loopback_hub

# One process for all, since the client reads its endpoint on import.
SCRIPT = """
import json, sys
import datasets, huggingface_hub
from kmine.data import DataError, export, load

datasets.config.USE_PARQUET_EXPORT = False
def summary(data):
    corpus = load(data, "classification")
    return [corpus.splits.num_rows, len(corpus.knowledge or []), corpus.dataset_id, corpus.revision]
def failure(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except DataError as error:
        return str(error)

export("tos100", "out", source="tos", push_to_hub="user/tos")
export("holle", "private", source="train_data.json", push_to_hub="user/holle")
datasets.Dataset.from_dict({"text": ["a"], "label": ["b"]}).push_to_hub("user/plain")
seen = {
    "stock": {name: datasets.load_dataset("user/tos", name).num_rows for name in (None, "fold_3", "knowledge")},
    "loaded": [summary(data) for data in ("user/tos", "user/tos/fold_3", "user/plain", "user/own@" + sys.argv[1])],
    "missing": failure(load, "user/absent", "classification"),
    "public": failure(export, "holle", "public", source="train_data.json", push_to_hub="user/own"),
}
huggingface_hub.constants.HF_HUB_OFFLINE = True
print(json.dumps(seen | {"offline": summary("user/tos")}))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    write_tos(folder / "tos")
    write_jsonl(folder / "train_data.json", [[holle_chat([0], ["thief"])]])
    line = json.dumps(clause()).encode() + b"\n"
    with loopback_hub() as hub:
        old = hub.put("user/own", {"train.jsonl": line}, "dataset")
        hub.put("user/own", {"train.jsonl": line * 2}, "dataset")
        command = [sys.executable, "-c", SCRIPT, old]
        result = subprocess.run(command, cwd=folder, env=hub.env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        yield hub, json.loads(result.stdout), old


def test_plain_load_dataset_reads_a_pushed_corpus(run):
    hub, seen, _ = run
    assert seen["stock"] == {
        "null": {"train": 14, "validation": 2, "test": 4},
        "fold_3": {"train": 16, "validation": 2, "test": 2},
        "knowledge": {"train": 10},
    }
    files = hub.files("user/tos", "dataset")
    assert len(files["knowledge.jsonl"].splitlines()) == 10
    assert all(text in files["README.md"] for text in (b"license: mit", b"Ruggeri", b"| default | train | 14 |"))


def test_hub_datasets_load_with_their_commit(run):
    hub, seen, old = run
    tos = [10, "user/tos", hub.revision("user/tos", "dataset")]
    assert seen["loaded"] == [
        [{"train": 14, "validation": 2, "test": 4}, *tos],
        [{"train": 16, "validation": 2, "test": 2}, *tos],
        [{"train": 1}, 0, "user/plain", hub.revision("user/plain", "dataset")],
        [{"train": 1}, 0, "user/own", old],
    ]
    assert seen["offline"] == seen["loaded"][0]
    assert seen["missing"].startswith("user/absent: no such file or folder")


def test_holle_is_never_made_public(run):
    hub, seen, _ = run
    assert hub.repos["dataset", "user/holle"].private and "train.parquet" in hub.files("user/holle", "dataset")
    assert "is public" in seen["public"] and list(hub.files("user/own", "dataset")) == ["train.jsonl"]
