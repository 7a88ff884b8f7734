import hashlib
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from kmine.data import DataError, export, load
from kmine.data.corpora import CORPORA, VERSION
from kmine.data.download import Remote
from tests.data.samples import write_tos, write_wow
from tests.hub import serving

KILLED = """
import os, signal, sys
from kmine.data import corpora
from kmine.data.download import Remote
corpora.CORPORA["wow"].remotes[:] = [Remote("wow.tgz", sys.argv[1])]
corpora.dataset_card = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
corpora.export("wow", sys.argv[2])
"""


class Archive(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", self.server.length)
        self.end_headers()
        self.wfile.write(self.server.content)


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    write_wow(tmp_path / "source" / "train.json", 2)
    content = Path(shutil.make_archive(tmp_path / "archive", "gztar", tmp_path / "source")).read_bytes()
    with serving(Archive) as server:
        server.content, server.length, server.status, server.requests = content, len(content), 200, 0
        remote = Remote("wow.tgz", server.url, hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(CORPORA, "wow", replace(CORPORA["wow"], remotes=[remote]))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.chdir(tmp_path)
        yield server


def test_a_corpus_is_downloaded_once(server, tmp_path):
    assert len(load("wow", "dialogue").splits["train"]) == 9
    assert export("wow", tmp_path / "out") == {"train": 9}
    assert server.requests == 1


def test_a_fold_is_named_after_its_corpus(tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export("tos100", cache / "corpora" / f"tos100-{VERSION}", source=write_tos(tmp_path / "source"))
    assert set(load("tos100/fold_3", "classification").splits["test"]["group"]) == {"Firm6"}
    with pytest.raises(DataError, match="Choose one of tos100, tos100/fold_0, "):
        load("tos100/fold_10", "classification")


@pytest.mark.parametrize("fault, message", [("checksum", "SHA256"), ("cut", "IncompleteRead"), ("gone", "404")])
def test_a_failed_download_is_not_kept(server, cache, fault, message):
    whole = server.content
    server.content = {"checksum": whole[::-1], "cut": whole[:100], "gone": whole}[fault]
    server.status = 404 if fault == "gone" else 200
    with pytest.raises(DataError, match=f"(?s){message}.*--source PATH"):
        load("wow", "dialogue")
    assert not [path for path in (cache / "corpora").iterdir() if path.suffix != ".lock"]
    server.content, server.status = whole, 200
    assert len(load("wow", "dialogue").splits["train"]) == 9


def test_a_killed_conversion_is_made_again(server, cache, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, server.url, tmp_path / "out"]).returncode == -signal.SIGKILL
    assert list(cache.glob("corpora/.*/result/train.parquet")) and not (tmp_path / "out").exists()
    assert export("wow", tmp_path / "out") == {"train": 9}
    assert server.requests == 2 and not list(cache.glob("corpora/.*"))
