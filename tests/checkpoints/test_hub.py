"""The hub's real client, against a stand-in for the hub on loopback."""

import hashlib
import http.server
import json
import threading
import urllib.parse
from pathlib import Path

import huggingface_hub.constants
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.text.stored import read_vocabulary
from tests import support

COMMITS = {"main": "a" * 40, "v1": "b" * 40, "refs/pr/1": "b" * 40}
MODULES = [
    {"path": path, "type": f"sentence_transformers.models.{kind}"}
    for path, kind in (("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize"))
]
EMBEDDER = {
    "modules.json": json.dumps(MODULES).encode(),
    "sentence_bert_config.json": b'{"max_seq_length": 9}',
    "1_Pooling/config.json": b'{"pooling_mode_cls_token": true}',
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urllib.parse.unquote(self.path.partition("?")[0])
        if hub.refusal:
            return self.send(hub.refusal[0], b"{}", {"X-Error-Code": hub.refusal[1]})
        if "/tree/" in path:
            stored = hub.commits[path.partition("/tree/")[2]]
            tree = [
                {"type": "file", "path": k, "size": len(x), "oid": "0"} for k, x in stored.items()
            ]
            return self.send(200, json.dumps(tree).encode())
        if path.startswith("/api/"):
            revision = path.partition("/revision/")[2] or "main"
            if revision not in COMMITS:
                return self.send(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
            return self.send(
                200, json.dumps({"id": "org/model", "sha": COMMITS[revision]}).encode()
            )
        if hub.is_gated:
            return self.send(401, b"{}", {"X-Error-Code": "GatedRepo"})
        revision, _, name = path.partition("/resolve/")[2].partition("/")
        commit = COMMITS.get(revision, revision)
        content = hub.commits[commit][name]
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}
        return self.send(200, content, headers, is_cut=name == hub.broken)

    do_HEAD = do_GET

    def send(self, status, content, headers=None, is_cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and not is_cut:
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.fixture
def hub(folders, tmp_path, monkeypatch):
    """`org/model` is an embedder on its main branch, and a classifier at `v1`."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.refusal, server.broken, server.is_gated = None, None, False
    server.url, server.cache = f"http://127.0.0.1:{server.server_port}", tmp_path / "cache"
    server.commits = {
        COMMITS["main"]: contents(folders()) | EMBEDDER | {"pytorch_model.bin": b"unwanted"},
        COMMITS["v1"]: contents(folders("classification")),
    }
    # The client has read HF_ENDPOINT and its like when it was imported.
    constants = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(server.cache),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in constants.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # Between the client's retries.
    server.go_offline = lambda: monkeypatch.setattr(
        huggingface_hub.constants, "HF_HUB_OFFLINE", True
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_name_may_have_a_scheme_and_a_revision(hub):
    for name in ("org/model", "hf://org/model", "org/model@main"):
        assert read_checkpoint(name).settings.normalize
    for name in ("org/model@v1", "hf://org/model@refs/pr/1", "org/model@" + COMMITS["v1"]):
        assert read_checkpoint(name).settings.labels == ("no", "yes", "maybe")
    assert not list(hub.cache.rglob("*.bin"))
    with pytest.raises(InputError, match="no branch, tag or commit 'v2'"):
        read_checkpoint("org/model@v2")
    hub.go_offline()
    assert read_checkpoint("org/model").settings.normalize
    assert read_checkpoint("org/model@v1").task == "classification"
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        read_checkpoint("org/other")


def test_only_the_first_format_that_a_model_has_is_downloaded(hub, samples):
    modules = [*MODULES[:2], {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]
    hub.commits[COMMITS["main"]] |= {
        "modules.json": json.dumps(modules).encode(),
        "2_Dense/config.json": b'{"in_features": 32, "out_features": 8}',
        "2_Dense/pytorch_model.bin": (samples / "dense.bin").read_bytes(),
    }
    hub.commits[COMMITS["v1"]] = contents(samples / "sharded") | {"tf_model.h5": b"unwanted"}
    for _ in ("online", "offline"):
        assert read_checkpoint("org/model").tensors["dense.0.bias"][4] == 0.5
        assert read_checkpoint("org/model@v1").task == "classification"
        hub.go_offline()
    assert not list(hub.cache.glob("*/snapshots/*/pytorch_model.bin"))
    assert not list(hub.cache.rglob("*.h5"))


def test_a_setfit_classifier_is_not_taken_for_an_embedder(hub):
    hub.commits[COMMITS["main"]]["model_head.pkl"] = b"a pickled head"
    with pytest.raises(InputError, match=r"org/model is a SetFit classifier.*model_head\.pkl"):
        keras_bert.load("org/model")
    assert keras_bert.load("org/model", task="embedding").embed(["a"]).shape == (1, 16)


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (401, "RepoNotFound", "spelling.*private.*HF_TOKEN"),
        (404, "RepoNotFound", "spelling.*private.*HF_TOKEN"),
        (403, "GatedRepo", "gated.*terms.*HF_TOKEN"),
        (403, "", "HF_TOKEN"),
        (429, "", "limiting.*HF_TOKEN"),
        (503, "", "503.*try again"),
    ],
)
def test_a_refusal_says_what_helps(hub, status, code, message):
    hub.refusal = status, code
    with pytest.raises(InputError, match=message):
        read_checkpoint("org/model")


def test_a_gated_model_lists_its_files_and_then_withholds_them(hub):
    hub.is_gated = True
    with pytest.raises(InputError, match=r"gated.*HF_TOKEN"):
        read_checkpoint("org/model")


def test_a_broken_download_never_loads_and_can_be_finished(hub):
    hub.broken = "modules.json"
    with pytest.raises(InputError, match="try again"):
        read_checkpoint("org/model")
    hub.broken, hub.refusal = None, (503, "")
    with pytest.raises(InputError, match="only part of the model"):
        read_checkpoint("org/model")
    hub.refusal = None
    assert read_checkpoint("org/model").settings.normalize


def test_an_embedder_that_transformers_cached_is_refused_offline(hub, folders, caplog):
    for revision in ("main", "v1"):
        for name in contents(folders("classification")):
            huggingface_hub.hf_hub_download("org/model", name, revision=revision)
    hub.go_offline()
    with pytest.raises(InputError, match=r"only part of org/model.*modules\.json"):
        read_checkpoint("org/model")
    assert list(read_vocabulary("org/model").tokens) == support.TOKENS
    assert read_checkpoint("org/model@v1").task == "classification"
    assert "may hold only part" in caplog.text


@pytest.mark.slow
def test_a_command_follows_hf_endpoint_and_prints_one_line(hub):
    hub.refusal = 401, "RepoNotFound"
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(hub.cache), "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
    arguments = "-m", "keras_bert", "predict", "--model=hf://org/model", "--text=a"
    status, _, errors = support.run_python(*arguments, env=env)
    assert (status, errors.count("\n")) == (1, 1)
    assert "HF_TOKEN" in errors


@pytest.mark.parametrize("name", ["nothing://bucket/model", "hf://org/model/more", "org/model@"])
def test_a_url_or_name_that_nothing_serves_gets_a_message(name):
    with pytest.raises(InputError, match=r"no file system for nothing://|org/model@revision"):
        read_checkpoint(name)
