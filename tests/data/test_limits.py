import ast
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

import kmine
from kmine.data import limits, read_knowledge, read_rows
from tests.data.samples import turn, write_jsonl

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from kmine.data import *
assert not {"torch", "transformers", "datasets"} & set(sys.modules)
path = sys.argv[2]
eval(sys.argv[1])
"""
CLAUSES, TURNS = "read_rows(path, 'classification')", "read_rows(path, 'dialogue')"


def refusal(call, path):
    """The last line of a reader that has 1 GiB of memory and 10 CPU seconds."""
    if sys.platform != "linux":
        pytest.skip("needs a cap on address space")
    result = subprocess.run([sys.executable, "-c", CAPPED, call, path], capture_output=True, text=True)
    return result.stderr.strip().rpartition("\n")[2]


@pytest.mark.parametrize(
    "model, name, limit",
    [
        ("kmine", "MAX_CHARACTERS", limits.MAX_TEXT_CHARS),
        ("kmine", "MAX_DOCUMENTS", limits.MAX_POOL_SIZE),
        ("grounded_spp", "MAX_CHARACTERS", limits.MAX_TEXT_CHARS),
        ("grounded_spp", "MAX_ENTRIES", limits.MAX_BASE_SIZE),
    ],
)
def test_the_processors_have_the_same_limits(model, name, limit):
    # Parsed, since importing a processor loads torch.
    source = Path(kmine.__file__).parent / "models" / model / f"processing_{model}.py"
    assert f"{name} = {limit}" in map(ast.unparse, ast.parse(source.read_text("utf-8")).body)


def test_input_may_reach_each_limit(tmp_path):
    row = turn(documents=["x"] * 99_999 + ["x" * 100_000], response="x" * 100_000)
    (read,) = read_rows(write_jsonl(tmp_path / "a.jsonl", [row]), "dialogue")
    assert len(read["documents"]) == len(read["documents"][-1]["text"]) == len(read["response"]) == 100_000
    (tmp_path / "a.txt").write_text("entry\n" * 50_000)
    assert len(read_knowledge(tmp_path / "a.txt")) == 50_000


@pytest.mark.parametrize(
    "call, name, unit, message",
    [
        (CLAUSES, "a.jsonl", json.dumps({"text": "x" * 100_001}) + "\n", "line 1: over the limit of 100,000 char"),
        (TURNS, "a.jsonl", json.dumps(turn(documents=["x"] * 100_001)) + "\n", "line 1: over the limit of 100,000 doc"),
        ("read_knowledge(path)", "a.txt", "entry\n", "line 50001: over the limit of 50,000 entries"),
        ("read_documents([path])", "a.jsonl", '"Go on. "\n', "over the limit of 100,000 documents"),
        ("read_documents([path])", "a.txt", "Go on. ", "over the limit of 16,777,216 bytes"),
        ("read_clauses(path)", "a.md", "Go on.\n\n", "over the limit of 16,777,216 bytes"),
        (CLAUSES, "a.jsonl", "x", "bytes in a row"),
    ],
    ids=["text", "pool", "base", "document rows", "document", "contract", "line"],
)
def test_gigabytes_past_a_limit_are_refused_at_once(tmp_path, call, name, unit, message):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress(unit.encode() * (2**22 // len(unit))) * 2**10)  # about 4 GiB unzipped
    assert message in refusal(call, path)


def test_an_endless_json_string_is_refused_at_once(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b'{"text": "') + gzip.compress(b"x" * 2**22) * 2**10)
    assert "bytes in a row" in refusal(CLAUSES, tmp_path / "a.json.gz")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert "bytes in a file" in refusal(CLAUSES, tmp_path / "sparse.csv")
