import csv
import json
import shutil
from collections import Counter

import pytest
import yaml

from kmine.data import DataError, export, holle, load
from tests.data.samples import CATEGORIES, chat, write_jsonl, write_tos, write_wow

NONE = "no_passages_used __knowledge__ no_passages_used"


@pytest.fixture
def convert(tmp_path_factory):
    def convert(corpus, source, config=""):
        export(corpus, output := tmp_path_factory.mktemp("dataset"), source=source)
        loaded = load(output / config, "classification" if corpus == "tos100" else "dialogue")
        return {name: split.to_list() for name, split in loaded.splits.items()} | {"knowledge": loaded.knowledge}

    return convert


def pool(row):
    return [document["text"] for document in row["documents"]]


def test_wow_matches_parlai(shared_data, convert):
    splits = convert("wow", shared_data / "wow-original")
    for split, name, turns in (("train", "train", 5), ("test_seen", "test", 3)):
        oracle = shared_data / "wow-parlai-output" / f"wizard_of_wikipedia_generator_{name}.yml"
        acts = [act for (act,) in yaml.safe_load(oracle.read_text())["acts"]][:turns]
        rows = {row["response"]: row for row in splits[split]}
        for act in acts:
            row = rows[act.get("labels", act.get("eval_labels"))[0]]
            lines = [f"{document['title']} __knowledge__ {document['text']}" for document in row["documents"]]
            assert [NONE, *lines] == act["knowledge"].splitlines()
            assert row["documents"][row["gold"][0]] == {"title": act["title"], "text": act["checked_sentence"]}
            assert row["messages"][-1] == {"role": "user", "content": act["text"]}


def test_wow_pools_and_golds(tmp_path, convert):
    def said(speaker, text, retrieved, **checked):
        return {"speaker": speaker, "text": text, "retrieved_passages": [retrieved], **checked}

    dialog = [
        said("0_Wizard", "w1", {"Own": ["o", "same"]}, checked_sentence={}),
        said("1_Apprentice", "a1", {"Topic": ["again"], "Other": ["same"]}),
        said("0_Wizard", "w2", {}, checked_sentence={"self_Own_7": "same"}),
        said("1_Apprentice", "a2", {}),
        said("0_Wizard", "w3", {}, checked_sentence={"partner_Gone_0": "gone"}),
    ]
    dialogue = {"chosen_topic": "Topic", "chosen_topic_passage": ["t"], "dialog": dialog}
    rows = convert("wow", write_jsonl(tmp_path / "test_topic_split.json", [[dialogue]]))["test_unseen"]
    assert [(pool(row), row["gold"], row["gold_text"]) for row in rows] == [
        (["t"], [], None),
        (["t", "same", "o", "same"], [3], "same"),
        (["t"], None, "gone"),
    ]
    assert rows[2]["messages"] == chat("Topic", "w1", "a1", "w2", "a2")


def test_wow_hub_copy_keeps_seen_and_unseen_apart(tmp_path):
    knowledge = [NONE, "T __knowledge__ x", "T __knowledge__ y"]
    dialogue = {"post": ["a", "c"], "response": ["b", "d"], "knowledge": [knowledge] * 2, "labels": [2, 0]}
    for name in ("train", "valid", "valid_unseen", "test", "test_unseen"):
        write_jsonl(tmp_path / "copy" / f"{name}_collected.json", [[dialogue | {"response": ["b", name]}]])
    export("wow", tmp_path / "out", source=tmp_path / "copy")
    splits = load(tmp_path / "out", "dialogue", make_validation=True).splits
    assert {name: split[1]["response"] for name, split in splits.items()} == {
        "train": "train",
        "validation": "valid",
        "validation_unseen": "valid_unseen",
        "test_seen": "test",
        "test_unseen": "test_unseen",
    }
    assert [(row["messages"], pool(row), row["gold"]) for row in splits["train"]] == [
        (chat("a"), ["x", "y"], [1]),
        (chat("a", "b", "c"), ["x", "y"], []),
    ]


@pytest.mark.parametrize("corpus, stem", [("wow", "wizard_of_wikipedia"), ("holle", "holl_e")])
def test_dukenet_pools_do_not_put_the_gold_first(tmp_path, convert, corpus, stem):
    orders = {"q1": ["K_2", "K_0", "K_1"], "q2": ["K_1", "K_2", "K_0"], "q3": ["K_0", "K_2", "K_1"]}
    files = {
        "answer": "\tq1\tK_2\tb\nq1;r1\tq2\tK_1\td\n\tq3\tK_0\tf\n",
        "query": "q1\ta\nr1\tb\nq2\tc\nq3\te\n",
        "passage": f"K_0\t{NONE}\nK_1\tT __knowledge__ x\nK_2\tT __knowledge__ y\n",
        "pool": "".join(f"{query} Q0 {key} 1 1.0 run\n" for query, keys in orders.items() for key in keys),
        "split": "q1\ttrain\nq2\ttrain\nq3\tdev_unseen\n",
    }
    for suffix, content in files.items():
        (tmp_path / f"{stem}.{suffix}").write_text(content)
    splits = convert(corpus, tmp_path)
    assert [(row["messages"], pool(row), row["gold"]) for row in splits["train"] + splits["validation_unseen"]] == [
        (chat("a"), ["x", "y"], [1]),
        (chat("a", "b", "c"), ["x", "y"], [0]),
        (chat("e"), ["x", "y"], []),
    ]


def holle_chat(labels, spans):
    documents = {
        "plot": "A thief dreams. He steals secrets. Then he wakes.",
        "review": "A fine film.",
        "comments": ["Loved it. Truly."],
        "fact_table": {"box_office": float("nan"), "awards": ["Oscar 2011", ""], "similar_movies": [300]},
    }
    return {
        "movie_name": "Dreams",
        "documents": documents,
        "chat": [text for index in range(len(labels)) for text in (f"ask {index}", f"reply {index}")],
        "labels": [value for label in labels for value in (4, label)],
        "spans": [value for span in spans for value in ("", span)],
    }


def test_holle_golds_and_references(tmp_path, convert):
    spans = ["", "A thief dreams, he steals secrets", "loved", 300, "he then wakes up"]
    write_jsonl(tmp_path / "main_data" / "test_data.json", [[holle_chat([4, 0, 2, 3, 0], spans)]])
    write_jsonl(tmp_path / holle.REFERENCES, [{"ts_0_1": {"responses": ["Fine!", "reply 2"], "spans": ["fine", "it"]}}])
    splits = convert("holle", tmp_path / "main_data")
    single, multiple = splits["test"], splits["test_multi_reference"]
    plot = ["A thief dreams.", "He steals secrets.", "Then he wakes."]
    assert all(
        pool(row) == [*plot, "A fine film.", "Loved it. Truly.", "Oscar 2011", "300"] for row in single + multiple
    )
    assert [row["gold"] for row in single] == [[], [0, 1], [4], [6], [2]]
    assert [row["gold"] for row in multiple] == [[], [0, 1], [3, 4], [6], [2]]
    assert [row["references"] for row in multiple] == [None, None, ["Fine!"], None, None]
    assert not any(row["references"] for row in single)


def test_the_real_multi_reference_file_loads_whole(shared_data, tmp_path):
    path = shared_data / "holle" / holle.REFERENCES
    answers, references, notes = json.loads(path.read_text()), holle.read_references(path), Counter()
    keys = [tuple(map(int, key.split("_")[1:])) for key in answers]
    turns = Counter(number for number, _ in keys)
    chats = [holle_chat([0] * turns[number], ["thief"] * turns[number]) for number in range(max(turns) + 1)]
    rows = holle.read_chats(write_jsonl(tmp_path / "test_data.json", [chats]), notes, references)
    assert {f"ts_{row['id'].replace('-', '_')}": set(row["references"]) for row in rows} == {
        key: set(filter(str.strip, answer["responses"])) for key, answer in answers.items()
    }
    assert not +notes


def test_holle_raw_data_is_named(tmp_path, convert):
    with pytest.raises(DataError, match="this is raw_data"):
        convert("holle", write_jsonl(tmp_path / "train_data.json", [[{"query": "a", "response": "b", "span": "c"}]]))


def test_tos_counts_match_the_csv(shared_data, convert):
    splits = convert("tos100", shared_data / "tos")
    with (shared_data / "tos/local_database/ToS_100/dataset.csv").open() as file:
        table = list(csv.DictReader(file))
    rows = {row["id"]: row for name in ("train", "validation", "test") for row in splits[name]}
    assert len(table) == len(rows) == sum(len(splits[name]) for name in ("train", "validation", "test")) == 5977
    assert Counter(entry["label"] for entry in splits["knowledge"]) == {"A": 8, "CH": 7, "CR": 17, "LTD": 18, "TER": 28}
    for line in table:
        row = rows[line["Unnamed: 0"]]
        assert (row["text"], row["group"]) == (line["text"], line["document"])
        assert row["labels"] == [label for label in CATEGORIES if line[label] == "1"]
        links = {f"{label}-{n}" for label in CATEGORIES for n in json.loads(line[f"{label}_targets"] or "[]")}
        assert sorted(row["links"]) == sorted(links)


@pytest.mark.parametrize("config, test, validation", [("", [8, 9], [7]), ("fold_3", [6], [5]), ("fold_9", [0], [9])])
def test_tos_splits_follow_the_folds(tmp_path, convert, config, test, validation):
    splits = convert("tos100", write_tos(tmp_path), config)
    found = {name: [int(row["group"][4:]) for row in splits[name][::2]] for name in ("train", "validation", "test")}
    assert found == {"test": test, "validation": validation, "train": sorted({*range(10)} - {*test, *validation})}
    assert splits["test"][1]["links"] == ["LTD-1", "LTD-0"]
    assert {"id": "LTD-1", "label": "LTD", "text": "second reason for LTD"} in splits["knowledge"]


def test_tos_hub_copy(tmp_path, convert, caplog):
    answers = [{"labels": ["TER", "J", "CH"], "label_definitions": [["changes"], ["ends", "ends again"]]}]
    contracts = [{"document": {"title": f"F{n}", "sentences": ["s"]}, "classifications": answers} for n in range(5)]
    splits = convert("tos100", write_jsonl(tmp_path / "a.jsonl", [{"document": json.dumps(c)} for c in contracts]))
    base = {entry["id"]: (entry["label"], entry["text"]) for entry in splits["knowledge"]}
    assert splits["train"][0]["labels"] == ["CH", "TER"] and "not the published ones" in caplog.text
    assert [base[link] for link in splits["train"][0]["links"]] == [
        ("CH", "changes"),
        ("TER", "ends"),
        ("TER", "ends again"),
    ]


def test_export_reads_an_archive_and_never_overwrites(tmp_path):
    archive = shutil.make_archive(tmp_path / "copy", "zip", write_tos(tmp_path / "tos"))
    assert export("tos100", tmp_path / "out", source=archive) == {"train": 14, "validation": 2, "test": 4}
    with pytest.raises(DataError, match="not an empty folder"):
        export("tos100", tmp_path / "out", source=archive)


def test_a_failed_export_leaves_nothing(tmp_path):
    write_wow(tmp_path / "train.json", 1)
    write_jsonl(tmp_path / "test_random_split.json", [[{"dialog": []}]])
    with pytest.raises(DataError, match=r"test_random_split\.json, row 1: this is not a Wizard of Wikipedia dialogue"):
        export("wow", tmp_path / "out", source=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
