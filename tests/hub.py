"""A Hugging Face Hub on loopback, for models and datasets.

with loopback_hub() as hub:
    subprocess.run(command, env=hub.env)
    hub.files("user/model")
"""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, unquote, urlsplit

USER = "user"
LARGE = (".parquet", ".safetensors", ".bin", ".gz")
API = r"/api/(?P<kind>model|dataset)s/(?P<name>[^/]+/[^/]+)"
SITE = r"(?:/(?P<kind>dataset)s)?/(?P<name>[^/]+/[^/]+)"

# `load_dataset` also asks "datasets-server." + the endpoint's host, and no variable turns that off. Each process that
# is given `env` runs this first, and so can look up no host but this one.
SITECUSTOMIZE = """
import sys


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (None, "127.0.0.1", "localhost"):
        raise OSError(f"{arguments[0]} is not the loopback Hub")


sys.addaudithook(only_loopback)
"""


class Missing(Exception):
    """A 404, with the Hub's error code."""


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)  # files by sha, oldest first

    def commit(self, files):
        sha = hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = files
        return sha

    def at(self, revision=None):
        sha = list(self.commits)[-1] if revision in (None, "main") else revision
        if sha not in self.commits:
            raise Missing("RevisionNotFound")
        return sha, self.commits[sha]


class Hub:
    def __init__(self, url, home):
        self.url, self.repos, self.blobs = url, {}, {}
        (home / "sitecustomize.py").write_text(SITECUSTOMIZE)
        inherited = re.compile(r"(HF|HUGGINGFACE|HUGGING_FACE|TRANSFORMERS)_|\w+_PROXY$", re.IGNORECASE)
        self.env = {key: value for key, value in os.environ.items() if not inherited.match(key)} | {
            "HF_ENDPOINT": url,
            "HF_TOKEN": "hf_loopback",
            "HF_HOME": str(home / "huggingface"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "NO_PROXY": "*",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")])),
        }

    def files(self, repo_id, repo_type="model"):
        return dict(self.repos[repo_type, repo_id].at()[1])

    def revision(self, repo_id, repo_type="model"):
        return self.repos[repo_type, repo_id].at()[0]

    def put(self, repo_id, files, repo_type="model"):
        """Make `files` the whole content of a public repository, and return the commit."""
        return self.repos.setdefault((repo_type, repo_id), Repo()).commit(dict(files))


def entry(path, content):
    return {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}


def entries(files):
    folders = {parent.as_posix() for path in files for parent in Path(path).parents} - {"."}
    listing = {folder: {"type": "directory", "path": folder, "size": 0, "oid": "0" * 40} for folder in folders}
    return listing | {path: entry(path, content) for path, content in files.items()}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def route(self):
        self.hub, address = self.server.hub, urlsplit(self.path)
        self.query, self.body = parse_qs(address.query), self.read_body()
        routes = {
            "/api/whoami-v2": lambda: self.reply({"type": "user", "name": USER, "orgs": []}),
            "/api/validate-yaml": lambda: self.reply({}),
            "/api/repos/create": self.create,
            r"/blobs/(?P<oid>\w+)": self.upload,
            API + r"(?:/revision/(?P<revision>[^/]+))?": self.info,
            API + r"/tree/(?P<revision>[^/]+)/?(?P<folder>.*)": self.tree,
            API + r"/paths-info/(?P<revision>[^/]+)": self.paths_info,
            API + r"/preupload/[^/]+": self.preupload,
            API + r"/commit/[^/]+": self.commit,
            API + r"/commits/[^/]+": self.history,
            SITE + r"\.git/info/lfs/objects/batch": self.batch,
            SITE + r"/resolve/(?P<revision>[^/]+)/(?P<path>.+)": self.resolve,
        }
        try:
            for pattern, action in routes.items():
                if match := re.fullmatch(pattern, address.path):
                    arguments = {key: value and unquote(value) for key, value in match.groupdict().items()}
                    if "name" in arguments:
                        self.name = arguments.pop("name")
                        self.repo = self.hub.repos.get((arguments.pop("kind") or "model", self.name))
                        if self.repo is None:
                            raise Missing("RepoNotFound")
                    return action(**arguments)
            raise Missing("RouteNotFound")
        except Missing as error:
            self.reply({"error": error.args[0]}, 404, {"X-Error-Code": error.args[0], **dict(error.args[1:])})

    do_GET = do_HEAD = do_POST = do_PUT = route

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass

    def create(self):
        request = json.loads(self.body)
        kind, name = request.get("type") or "model", f"{request.get('organization') or USER}/{request['name']}"
        exists = (kind, name) in self.hub.repos
        if not exists:
            self.hub.put(name, {}, kind)
            self.hub.repos[kind, name].private = bool(request.get("private") or request.get("visibility") == "private")
        self.reply({"url": f"{self.hub.url}/{'datasets/' * (kind == 'dataset')}{name}"}, 409 if exists else 200)

    def info(self, revision):
        sha, files = self.repo.at(revision)
        siblings = [{"rfilename": path, "size": len(content)} for path, content in files.items()]
        self.reply({"id": self.name, "sha": sha, "private": self.repo.private, "tags": [], "siblings": siblings})

    def tree(self, revision, folder):
        listing, prefix = entries(self.repo.at(revision)[1]), f"{folder}/" if folder else ""
        if folder and folder not in listing:
            raise Missing("EntryNotFound")
        deep = self.query.get("recursive", [""])[0].lower() in ("true", "1")
        below = [path for path in sorted(listing) if path.startswith(prefix)]
        self.reply([listing[path] for path in below if deep or "/" not in path.removeprefix(prefix)])

    def paths_info(self, revision):
        listing = entries(self.repo.at(revision)[1])
        request = json.loads(self.body) if self.body.startswith(b"{") else parse_qs(self.body.decode())
        self.reply([listing[path] for path in request["paths"] if path in listing])

    def history(self):
        details = {"authors": [], "date": "2020-01-01T00:00:00.000Z", "title": "", "message": ""}
        self.reply([{"id": sha, **details} for sha in reversed(self.repo.commits)])

    def preupload(self):
        files = json.loads(self.body)["files"]
        for file in files:
            large = file["path"].endswith(LARGE) or file["size"] > 10**7
            file.update(uploadMode="lfs" if large else "regular", shouldIgnore=False)
        self.reply({"files": files})

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            item["actions"] = {"upload": {"href": f"{self.hub.url}/blobs/{item['oid']}"}}
        self.reply({"objects": objects})

    def upload(self, oid):
        self.hub.blobs[oid] = self.body
        self.reply({})

    def commit(self):
        files = dict(self.repo.at()[1])
        for line in map(json.loads, self.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.hub.blobs[value["oid"]]
            elif kind in ("deletedFile", "deletedFolder"):
                files = {path: data for path, data in files.items() if not Path(path).is_relative_to(value["path"])}
        sha = self.repo.commit(files)
        self.reply({"commitOid": sha, "commitUrl": f"{self.hub.url}/{self.name}/commit/{sha}"})

    def resolve(self, revision, path):
        sha, files = self.repo.at(revision)
        if path not in files:
            raise Missing("EntryNotFound", ("X-Repo-Commit", sha))
        content = files[path]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{entry(path, content)["oid"]}"'}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            start, end = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
            headers["Content-Range"] = f"bytes {start}-{end}/{len(content)}"
            return self.reply(content[start : end + 1], 206, headers)
        self.reply(content, 200, headers)


@contextmanager
def serving(handler):
    """A server on a free loopback port, with its address as `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def loopback_hub():
    with TemporaryDirectory() as home, serving(Handler) as server:
        server.hub = Hub(server.url, Path(home))
        yield server.hub
