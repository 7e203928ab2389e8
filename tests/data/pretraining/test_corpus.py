import gzip
import json
import logging
import os

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

from keras_bert.data.pretraining import corpus
from keras_bert.data.pretraining.documents import LineBlocks, TextBlocks, concatenate
from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
from keras_bert.errors import InputError


def read(path, tokenizer, encoding="utf-8", text_column=None):
    paths = corpus.find_files(str(path), encoding, text_column)
    blocks = TextBlocks(LineBlocks(paths, encoding, text_column), tokenizer)
    return concatenate([blocks[index] for index in range(len(blocks))])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("start", "line_end", "blank"),
    [("", "\n", ""), ("\ufeff", "\r\n", ""), ("", "\r", ""), ("\n\n", "\n", " \n\t")],
)
def test_blocks_hold_every_sentence_and_document_once(
    tmp_path, tokenizer, documents, start, line_end, blank
):
    text = f"{line_end}{blank}{line_end}".join(line_end.join(lines) for lines in documents)
    (tmp_path / "a.txt").write_bytes((start + text).encode())
    found = read(tmp_path / "a.txt", tokenizer)
    np.testing.assert_array_equal(found.tokens, np.arange(2880) + 10)
    np.testing.assert_array_equal(found.sentence_starts, np.arange(0, 2880, 6))
    np.testing.assert_array_equal(found.document_starts, np.arange(0, 2880, 72))


@pytest.mark.usefixtures("small_blocks")
def test_lines_longer_than_a_block_are_read_once(tmp_path, tokenizer):
    lines = [" ".join(f"w{n}" for n in range(first, first + 900)) for first in (0, 900, 1800)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    np.testing.assert_array_equal(read(tmp_path / "a.txt", tokenizer).tokens, np.arange(2700) + 10)


@pytest.mark.usefixtures("small_blocks")
def test_json_lines_hold_a_document_each(tmp_path, tokenizer, documents):
    records = [{"body": "\n".join(lines)} for lines in documents] + [{"body": None}, {"body": ""}]
    (tmp_path / "a.JSONL").write_text("\n\n".join(map(json.dumps, records)))
    found = read(tmp_path / "a.JSONL", tokenizer, text_column="body")
    np.testing.assert_array_equal(found.sentence_starts, np.arange(0, 2880, 6))
    np.testing.assert_array_equal(found.document_starts, np.arange(0, 2880, 72))


def test_paragraph_lines_become_documents_with_a_note(tmp_path, tokenizer, documents, caplog):
    (tmp_path / "a.txt").write_text("\n".join(". ".join(lines) + "." for lines in documents))
    with caplog.at_level(logging.INFO, "absl"):
        found = read(tmp_path / "a.txt", tokenizer)
    np.testing.assert_array_equal(found.sentence_starts, np.arange(0, 3360, 7))
    np.testing.assert_array_equal(found.document_starts, np.arange(0, 3360, 84))
    assert "each line counts as a document" in caplog.text


def test_a_named_legacy_encoding_is_read(tmp_path, tokenizer):
    (tmp_path / "a.txt").write_bytes("é w0".encode("cp1252"))
    assert read(tmp_path / "a.txt", tokenizer, "cp1252").tokens.tolist() == [8, 10]


def test_iter_texts_reads_folders_and_globs_without_hidden_files(tmp_path):
    (tmp_path / "folder/deep").mkdir(parents=True)
    (tmp_path / "folder/deep/a.txt").write_text("one\n\n two \n")
    (tmp_path / "folder/.DS_Store").write_bytes(b"\xff\0")
    (tmp_path / "b.data").write_text('{"text": "three \\ud800"}\n')
    texts = corpus.iter_texts(f"{tmp_path}/folder, {tmp_path}/*.data")
    assert list(texts) == ["one", "two", "three ?"]


@pytest.mark.usefixtures("small_blocks")
def test_a_gzipped_corpus_gives_the_plain_files_blocks_and_fingerprint(
    tmp_path, tokenizer, documents
):
    content = "\n\n".join(map("\n".join, documents)).encode()
    (tmp_path / "a.txt").write_bytes(content)
    (tmp_path / "a.txt.GZ").write_bytes(gzip.compress(content[:99]) + gzip.compress(content[99:]))
    plain, packed = (corpus.find_files(str(tmp_path / name)) for name in ("a.txt", "a.txt.GZ"))
    assert corpus.fingerprint(packed) == corpus.fingerprint(plain)
    blocks = [TextBlocks(LineBlocks(paths, "utf-8", None), tokenizer) for paths in (plain, packed)]
    tokens = [[found[i].tokens.tolist() for i in range(len(found))] for found in blocks]
    assert len(tokens[0]) > 1
    assert tokens[0] == tokens[1]


def test_plain_copies_share_one_file_that_has_no_name_for_a_kill_to_leave(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"one"))
    (tmp_path / "b.csv").write_text("id,text\n1,two\n")
    paths = corpus.find_files(str(tmp_path))
    assert [corpus.read_range(path, 1, 99) for path in paths] == [b"ne", b'"text": "two"}\n']
    [descriptor] = {path.store.descriptor for path in paths}
    assert os.fstat(descriptor).st_nlink == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt.gz", "b.csv"]
    del paths
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)


def test_a_tables_rows_are_documents(tmp_path, tokenizer, documents):
    book = openpyxl.Workbook()
    for row in [("id", "Body"), *enumerate(map("\n".join, documents))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    found = read(tmp_path / "a.xlsx", tokenizer, text_column="body")
    np.testing.assert_array_equal(found.document_starts, np.arange(0, 2880, 72))
    texts = corpus.iter_texts(str(tmp_path / "a.xlsx"), text_column="body")
    assert list(texts) == list(map("\n".join, documents))


def parquet(**columns):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.parquet", parquet(id=[1, 2, 3], body=["é w0\nw1", None, "w2"]), "utf-8"),
        ("a.csv", 'id,body\n1,"é w0\nw1"\n2,\n3,w2\n'.encode("utf-16"), "utf-16"),
        ("a.tsv.gz", gzip.compress('id\tbody\n1\t"é w0\nw1"\n3\tw2'.encode(), mtime=0), "utf-8"),
    ],
    ids=["parquet", "utf-16", "gzip"],
)
def test_a_column_is_a_corpus_in_any_format(tmp_path, tokenizer, name, content, encoding):
    (tmp_path / name).write_bytes(content)
    found = read(tmp_path / name, tokenizer, encoding, "body")
    assert (found.tokens.tolist(), found.document_starts.tolist()) == ([8, 10, 11, 12], [0, 3])


def test_a_data_set_is_named_with_its_split_and_field(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    (tmp_path / "SST-2").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / f"SST-2/{split}.tsv").write_text(f"sentence\tlabel\né {split}\t1\n")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "catalog"))
    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", lambda *_: tmp_path)
    texts = corpus.iter_texts("tfds:glue/sst2,tfds:glue/sst2@validation", text_column="sentence")
    assert list(texts) == ["é train", "é dev"]
    with pytest.raises(InputError, match=r"tfds:glue/sst2 has no text 'text'.*\['sentence'\]"):
        corpus.find_files("tfds:glue/sst2")
    with pytest.raises(InputError, match="could not provide the train split of no_such_set"):
        corpus.find_files("tfds:no_such_set")


GOOD = b"w1\nw2\n\nw3\nw4\n"


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", b"", {}, "a.txt holds no text"),
        ("a.txt", b" \n\n", {}, "a.txt holds no text"),
        ("a.txt", GOOD + b"caf\xe9\n", {}, "a.txt, line 6: this is not utf-8"),
        ("a.txt", GOOD.decode().encode("utf-16-le"), {}, "a.txt is not utf-8 text"),
        ("a.txt", GOOD.decode().encode("utf-16"), {"encoding": "utf-16"}, "a.txt.*iconv"),
        ("a.txt", GOOD, {"encoding": "utf-9"}, "utf-9 is unknown"),
        ("a.txt", gzip.compress(GOOD, mtime=0), {}, "a.txt.*compressed"),
        ("a.gz", gzip.compress(GOOD, mtime=0)[:-9], {}, "a.gz is damaged"),
        ("a.gz", GOOD, {}, "a.gz is damaged, or is not compressed"),
        ("a.gz", gzip.compress(GOOD + b"\xe9", mtime=0), {}, "a.gz, line 6: this is not utf-8"),
        ("a.csv", b"id,body\n1,w1\n", {}, "a.csv has no column 'text'.*--text_column"),
        pytest.param(
            "a.parquet",
            parquet(body=["w1"], x=[1]),
            {"text_column": "b"},
            "no column 'b', only 'body'",
            id="parquet",
        ),
        ("a.txt", GOOD, {"text_column": "body"}, "a.txt is plain text, and not a table"),
        ("a.txt", b"w1\nw2\nw3\n\n", {}, "a.txt reads as a single document.*next_sentence=false"),
        ("a.txt", b"w1 w2\n\nw3\n\nw4", {}, "a.txt has one-sentence.*next_sentence=false"),
        ("a.jsonl", b'{"text": "w1"}\n{"body": "w2"}', {}, "a.jsonl, line 2.*body.*text_column"),
        ("a.jsonl", b'{"text": "w1"}\n{"text": \n', {}, "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", b'["w1"]', {}, "a.jsonl, line 1: each line must be an object"),
    ],
)
def test_a_bad_corpus_is_refused_at_once(tmp_path, tokenizer, name, content, options, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        PretrainingData(str(tmp_path / name), tokenizer, ExampleConfig(), **options)


@pytest.mark.parametrize("length", [10_000_001, 30_000_000])
def test_a_line_over_the_limit_is_refused(tmp_path, tokenizer, length):
    (tmp_path / "a.txt").write_bytes(GOOD + b"w" * length + b"\n" + GOOD)
    with pytest.raises(InputError, match=r"a\.txt, line 6.*10,000,000"):
        PretrainingData(str(tmp_path / "a.txt"), tokenizer, ExampleConfig())


@pytest.mark.usefixtures("small_blocks")
def test_a_single_document_of_many_blocks_is_refused(tmp_path, tokenizer):
    (tmp_path / "a.txt").write_text("w1 w2 w3\n" * 1500)
    with pytest.raises(InputError, match="single document"):
        PretrainingData(str(tmp_path / "a.txt"), tokenizer, ExampleConfig())


def test_a_glob_that_matches_nothing_is_named(tmp_path, corpus_file):
    with pytest.raises(InputError, match=r"\*\.text matches no file"):
        corpus.find_files(f"{corpus_file},{tmp_path}/*.text")


def test_the_fingerprint_follows_the_content_and_not_the_name(tmp_path):
    for name, content in [("a", "one"), ("b", "one"), ("c", "two")]:
        (tmp_path / name).write_text(content)
    a, b, c = (corpus.fingerprint([str(tmp_path / name)]) for name in "abc")
    assert a == b != c
