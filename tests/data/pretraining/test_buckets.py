"""A corpus in a bucket, read by the real client from a stand-in on loopback that counts."""

import datetime
import http.server
import json
import multiprocessing
import os
import urllib.parse
from pathlib import Path

import pyarrow.fs
import pytest

from keras_bert.data.pretraining import blocks, corpus
from keras_bert.data.pretraining.shards import write_shards
from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
from keras_bert.io import files


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serves `tmp_path` as gs://bucket. `tf.io.gfile` is taken away, as it would call Google."""
    processes = multiprocessing.get_context("fork")  # Arrow may hold the GIL while it waits.
    counts = {name: processes.Value("q") for name in ("bytes", "opens")}

    class Bucket(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = urllib.parse.urlparse(self.path)
            name = urllib.parse.unquote(url.path.rpartition("/")[2])
            data = (tmp_path / name).read_bytes()
            if "alt=media" in url.query:
                first, last = (
                    (self.headers["Range"] or "bytes=0-").removeprefix("bytes=").split("-")
                )
                first, last = int(first), int(last or len(data) - 1)
                body = data[first : last + 1]
                counts["bytes"].value += len(body)
                self.send_response(206)
                self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
            else:
                about = {"bucket": "bucket", "name": name, "size": len(data), "generation": 1}
                body = json.dumps(about).encode()
                counts["opens"].value += 1
                self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        (process := processes.Process(target=server.serve_forever, daemon=True)).start()
        address = f"127.0.0.1:{server.server_port}"
        client = pyarrow.fs.GcsFileSystem(
            anonymous=True,
            scheme="http",
            endpoint_override=address,
            retry_time_limit=datetime.timedelta(seconds=2),
        )
        monkeypatch.setattr(blocks, "_google_storage", lambda: client)
        monkeypatch.setattr(files, "_gfile", None)
        monkeypatch.setattr(files, "size", lambda x: os.path.getsize(tmp_path / Path(x).name))
        yield counts
        process.kill()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", ["corpus.txt", "corpus.jsonl", "corpus.shard"])
def test_a_pass_opens_no_file_again_and_fetches_under_twice_its_bytes(
    served, tmp_path, corpus_file, documents, tokenizer, name
):
    lines = (json.dumps({"text": "\n".join(document)}) for document in documents)
    (tmp_path / "corpus.jsonl").write_text("\n".join(lines))
    write_shards(corpus_file, [str(tmp_path / "corpus.shard")], tokenizer)
    data = PretrainingData(corpus.CorpusFiles([f"gs://bucket/{name}"]), tokenizer, ExampleConfig())
    served["opens"].value = served["bytes"].value = 0
    [found] = data.evaluation_batches(1000)
    assert served["opens"].value <= 1
    assert 0 < served["bytes"].value < 1.6 * (tmp_path / name).stat().st_size

    [local] = PretrainingData(str(tmp_path / name), tokenizer, ExampleConfig()).evaluation_batches(
        1000
    )
    assert (found["token_ids"] == local["token_ids"]).all()
