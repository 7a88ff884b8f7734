import pytest
from datasets import ClassLabel, Dataset, Features, Value
from hypothesis import given, settings
from hypothesis import strategies as st

from kmine.data import DataError, load
from kmine.data.validation import hold_out
from tests.data.samples import chat, clause, turn, write_csv, write_jsonl

BASE = [{"id": "TER-0", "label": "TER", "text": "The provider may terminate."}]


def test_a_folder_of_mixed_formats(tmp_path, caplog):
    write_jsonl(tmp_path / "Train.jsonl", [clause(links=["TER-0"], group="Acme")])
    write_csv(tmp_path / "dev.csv", [clause(labels=[], group="ACME")])
    write_csv(tmp_path / "knowledge.csv", BASE)
    write_csv(tmp_path / "train_old.csv", [clause()])
    corpus = load(tmp_path, "classification", make_validation=True)
    assert {name: split["labels"][:] for name, split in corpus.splits.items()} == {
        "train": [["TER"]],
        "validation": [[]],
    }
    assert (corpus.knowledge, corpus.dataset_id, corpus.revision) == (BASE, None, None)
    assert corpus.splits["train"].cache_files
    assert "not read: train_old.csv" in caplog.text and "in both train and validation" in caplog.text


def test_a_changed_file_is_read_again_and_counts_outlive_the_cache(tmp_path, caplog):
    for response in ("one", "two", "two"):
        path = write_jsonl(tmp_path / "a.jsonl", [turn(response=response, topic="Roots")])
        assert load(path, "dialogue").splits["train"][0]["response"] == response
    assert caplog.text.count("'topic' is ignored: 1") == 3


def test_class_numbers_become_their_names(tmp_path):
    features = Features(text=Value("string"), label=ClassLabel(names=["fair", "unfair"]))
    Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}, features).to_parquet(tmp_path / "a.parquet")
    split = load(tmp_path / "a.parquet", "classification").splits["train"]
    assert split["label"][:] == ["unfair", "fair"] and "labels" not in split.column_names


def test_conversations_become_turns(tmp_path, caplog):
    messages = chat("a", "b", "c", "d", "bye")
    messages[3]["gold"] = [1]
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": 7, "messages": messages, "documents": ["x", "y"]}])
    rows = load(path, "dialogue").splits["train"]
    assert [(row["id"], row["messages"], row["response"], row["gold"]) for row in rows] == [
        ("7-0", chat("a"), "b", None),
        ("7-1", chat("a", "b", "c"), "d", [1]),
    ]
    assert "for lack of a reply: 1" in caplog.text


def test_gold_alone_can_be_scored_but_not_trained_on(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [turn(response=None, gold=[1])])
    assert load(path, "dialogue").splits["train"][0]["gold"] == [1]
    with pytest.raises(DataError, match="line 1: 'response' is missing"):
        load(path, "dialogue", make_validation=True)


@pytest.mark.parametrize("ids", [False, True])
def test_a_conversation_stays_on_one_side(tmp_path, ids):
    rows = []
    for number in range(20):
        for index in range(3):
            history = chat("Hi", f"{number}!", "a", "b", "c")[: 2 * index + 1]
            history = chat(f"cut to the last utterance {index}") if ids else history
            rows.append(turn(messages=history, response=f"{number}!", id=f"{number}-{index}" if ids else None))
    splits = load(write_jsonl(tmp_path / "a.jsonl", rows), "dialogue", make_validation=True).splits
    assert (len(splits["train"]), len(splits["validation"])) == (54, 6)
    assert not set(splits["train"]["response"]) & set(splits["validation"]["response"])


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from("abcdefABC"), min_size=2).filter(lambda groups: len({*"".join(groups).lower()}) > 1))
def test_holding_out_keeps_every_row_and_every_group_whole(groups):
    rows = [{"text": str(index), "group": group} for index, group in enumerate(groups)]
    train, validation = (side.to_list() for side in hold_out(Dataset.from_list(rows)))
    assert train and validation and sorted(train + validation, key=lambda row: int(row["text"])) == rows
    assert not {row["group"].lower() for row in train} & {row["group"].lower() for row in validation}


@pytest.mark.parametrize(
    "files, message",
    [
        ({"train": [clause(links=["TER-9"])], "knowledge": BASE}, "train.jsonl, row with id '1': the link 'TER-9'"),
        ({"train": [clause()], "knowledge": BASE * 2}, "knowledge.jsonl, line 2: the id 'TER-0'"),
        ({"train": [clause()], "test": [clause(labels=["ter."])]}, "'ter.' is 'TER' in .*train.jsonl"),
        ({"train": [clause()], "test": [{"text": "a", "label": "TER"}]}, "some files have 'label'"),
        ({"train": [clause(), {"text": "a", "label": "TER"}]}, "line 2: this row has 'label'"),
        ({"train": [clause(), {"text": "a"}]}, "line 2: no answer"),
        ({"train": [clause()], "dev": [clause()], "val": [clause()]}, "are the same split"),
        ({"train": [clause(group="Acme")] * 2}, "none can be held out"),
        ({"test": [clause()]}, "no train split"),
        ({"rows": [clause()]}, "no file is named train"),
        ({"train": [turn(), turn(messages=chat("a", "b", "c"), response="")]}, "line 2: this row has no 'response'"),
    ],
)
def test_bad_data_is_refused(tmp_path, files, message):
    for name, rows in files.items():
        write_jsonl(tmp_path / f"{name}.jsonl", rows)
    with pytest.raises(DataError, match=message):
        load(tmp_path, "dialogue" if "messages" in rows[0] else "classification", make_validation=True)


@pytest.mark.parametrize("data, message", [("data/train.csv", "no such file"), ("wow", "is a dialogue corpus")])
def test_a_wrong_name_is_refused_without_a_download(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("kmine.data.loading.hub_files")
    monkeypatch.delattr("kmine.data.loading.converted")
    with pytest.raises(DataError, match=message):
        load(data, "classification")
