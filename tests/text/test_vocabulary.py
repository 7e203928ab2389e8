import dataclasses
import json
import subprocess
import sys

import pytest

from keras_bert.errors import InputError
from keras_bert.text.template import MARKER, SpecialTokens, Template
from keras_bert.text.vocabulary import Vocabulary, has_vocabulary
from tests.text.peer_tokenizers import SPECIAL, peer_json

UNCASED = (*SPECIAL, "[unused0]", "<S>", "a", "##b", "한")
CASED = (*UNCASED, "A")


def write(folder, **contents):
    """Writes `vocab` as vocab.txt, and any other argument as a JSON file of that name."""
    if "vocab" in contents:
        (folder / "vocab.txt").write_bytes("\n".join(contents.pop("vocab")).encode())
    for name, content in contents.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", " \t\n")])
def test_an_id_is_a_line_number_counting_line_feeds_only(tmp_path, start, end):
    tokens = ("[PAD]", "\u2028", "##\u2028", "\x85", "a", "", "a", "b")
    (tmp_path / "vocab.txt").write_bytes((start + end.join(tokens) + end * 2).encode())
    assert Vocabulary.from_file(tmp_path / "vocab.txt").tokens == tokens


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "vocab.txt is empty"),
        (b"[UNK]\n\xe9", "vocab.txt, line 2: this is not UTF-8"),
        ("[UNK]\n".encode("utf-16"), "vocab.txt, line 1: this is not UTF-8"),
        (b"[PAD]\r[UNK]\r", r"vocab.txt has no \[UNK\]"),
    ],
)
def test_an_unusable_file_is_named(tmp_path, content, message):
    (tmp_path / "vocab.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        _ = Vocabulary.from_file(tmp_path / "vocab.txt").unk_id


def test_casing_follows_the_tokens_and_is_logged(caplog):
    with caplog.at_level("INFO", "absl"):
        uncased, cased = Vocabulary.from_tokens(UNCASED), Vocabulary.from_tokens(CASED)
    assert (uncased.lowercase, uncased.strip_accents) == (True, True)
    assert (cased.lowercase, cased.strip_accents) == (False, False)
    assert "looks uncased" in caplog.text
    assert "looks cased" in caplog.text


def test_messages_name_a_hub_model_and_not_its_cache(tmp_path, caplog):
    folder = tmp_path / "models--org--tiny-bert/snapshots/0a1b"
    folder.mkdir(parents=True)
    with caplog.at_level("INFO", "absl"):
        Vocabulary.from_folder(write(folder, vocab=UNCASED))
    assert caplog.messages[0].startswith("org/tiny-bert/vocab.txt looks uncased")
    with pytest.raises(InputError, match=r"^org/tiny-bert: its tokenizer uses padding_side"):
        Vocabulary.from_folder(write(folder, tokenizer_config={"padding_side": "left"}))


def test_tokens_that_are_not_in_the_order_of_their_ids_are_refused():
    assert Vocabulary.from_tokens({"a": 0, "b": 1}).tokens == ("a", "b")
    for tokens in {"b": 1, "a": 0}, {"a", "b"}:
        with pytest.raises(InputError, match="order of their ids"):
            Vocabulary.from_tokens(tokens)


def test_lower_casing_a_cased_vocabulary_is_warned_about(caplog):
    Vocabulary.from_tokens(UNCASED, lowercase=True)
    assert "is cased" not in caplog.text
    Vocabulary.from_tokens(CASED, lowercase=True)
    assert "is cased" in caplog.text


def test_many_unknown_tokens_are_warned_about(caplog):
    vocabulary = Vocabulary.from_tokens(UNCASED)
    vocabulary.warn_of_unknowns(0.01)
    assert "[UNK]" not in caplog.text
    vocabulary.warn_of_unknowns(0.25)
    assert "25% of the tokens are [UNK]" in caplog.text


def test_the_argument_wins_over_the_folder_and_the_folder_over_the_tokens(tmp_path):
    assert not has_vocabulary(tmp_path)
    write(tmp_path, vocab=UNCASED, tokenizer_config={"do_lower_case": False})
    assert has_vocabulary(tmp_path)
    assert not Vocabulary.from_folder(tmp_path).lowercase
    assert Vocabulary.from_folder(tmp_path, lowercase=True).lowercase


@pytest.mark.parametrize("named", [{}, {"tokenizer_class": "ElectraTokenizer"}])
def test_koelectras_folder_is_berts_wordpiece_and_keeps_hangul_whole(tmp_path, named):
    config = {"do_lower_case": False, **named}
    write(tmp_path, vocab=UNCASED, config={"model_type": "electra"}, tokenizer_config=config)
    vocabulary = Vocabulary.from_folder(tmp_path)
    assert vocabulary == Vocabulary(UNCASED, lowercase=False, strip_accents=False)
    assert vocabulary.normalizer.words("한 A") == ["한", "A"]


def test_tokenizer_json_alone_is_enough(tmp_path):
    vocabulary = Vocabulary((*CASED, "a-b"), False, True, False, added_tokens=("a-b",))
    write(tmp_path, tokenizer=json.loads(peer_json(vocabulary)))
    assert Vocabulary.from_folder(tmp_path) == vocabulary


def test_added_tokens_follow_the_file_and_markers_are_found_as_typed(tmp_path):
    write(
        tmp_path,
        vocab=SPECIAL,
        added_tokens={"[e1]": 6, "[abstract]": 5},
        special_tokens_map={"additional_special_tokens": ["[e1]"]},
    )
    vocabulary = Vocabulary.from_folder(tmp_path)
    assert vocabulary.tokens[5:] == ("[abstract]", "[e1]")
    assert vocabulary.added_tokens == ("[abstract]", "[e1]")
    assert vocabulary.matching == {"[e1]": MARKER}
    assert 6 in vocabulary.special_ids


@pytest.mark.parametrize(
    "config",
    [
        {"additional_special_tokens": ["[E1]"]},
        {"extra_special_tokens": ["[E1]"]},
        {"extra_special_tokens": {"entity_token": "[E1]"}},
        {"bos_token": {"content": "[E1]", "normalized": False}},
        {"added_tokens_decoder": {5: {"content": "[E1]", "special": True}}},
    ],
)
@pytest.mark.parametrize("vocab", [SPECIAL, [*SPECIAL, "[E1]"]], ids=["appended", "listed"])
def test_a_marker_is_kept_wherever_it_is_named_unless_markers_are_split(tmp_path, vocab, config):
    vocabulary = Vocabulary.from_folder(write(tmp_path, vocab=vocab, tokenizer_config=config))
    assert (vocabulary.added_tokens, vocabulary.ids["[E1]"]) == (("[E1]",), 5)
    assert Vocabulary.from_files(vocabulary.to_files()) == vocabulary
    write(tmp_path, tokenizer_config=config | {"split_special_tokens": True})
    assert Vocabulary.from_folder(tmp_path).added_tokens == ()


@pytest.mark.parametrize(
    ("config", "length"),
    [({"model_max_length": 128}, 128), ({"max_len": 64}, 64), ({"model_max_length": 1e30}, None)],
)
def test_the_saved_length_is_kept_and_changes_no_identity(tmp_path, config, length):
    vocabulary = Vocabulary.from_folder(write(tmp_path, vocab=UNCASED, tokenizer_config=config))
    assert vocabulary.max_length == length
    assert vocabulary == Vocabulary.from_tokens(UNCASED)
    assert vocabulary.fingerprint == Vocabulary.from_tokens(UNCASED).fingerprint


@pytest.mark.parametrize("key", ["never_split", "do_basic_tokenize"])
def test_a_setting_of_slow_tokenizers_is_warned_about(tmp_path, caplog, key):
    config = {key: ["a-b"] if key == "never_split" else False}
    Vocabulary.from_folder(write(tmp_path, vocab=UNCASED, tokenizer_config=config))
    assert key in caplog.text


@pytest.mark.parametrize(
    ("stage", "change", "message"),
    [
        ("normalizer", {"clean_text": False}, "clean_text=False"),
        ("normalizer", {"type": "NFKD"}, "normalizer NFKD"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre_tokenizer Whitespace"),
        ("model", {"max_input_chars_per_word": 200}, "max_input_chars_per_word=200"),
        ("model", {"continuing_subword_prefix": "@@"}, "continuing_subword_prefix='@@'"),
        ("post_processor", {"single": [{"Sequence": {"id": "A"}}]}, r"template '\$A:0'"),
        ("truncation", {"direction": "Left"}, "truncation on the left"),
    ],
)
def test_a_step_that_we_lack_is_refused_by_name(stage, change, message):
    stored = Vocabulary.from_tokens(UNCASED).to_files()
    backend = json.loads(stored["tokenizer.json"])
    backend[stage] = (backend[stage] or {}) | change
    with pytest.raises(InputError, match=message):
        Vocabulary.from_files(stored | {"tokenizer.json": json.dumps(backend).encode()})


@pytest.mark.parametrize("witness", ["tokenizer.json", "tokenizer_config.json"])
def test_a_vocab_txt_cut_at_any_byte_is_refused_and_an_edited_one_is_read(witness):
    stored = Vocabulary.from_tokens([*UNCASED, "last"]).to_files()
    whole, beside = stored["vocab.txt"], {witness: stored[witness]}
    for size in range(1, len(whole) - 1):
        with pytest.raises(InputError, match=r"vocab\.txt, line \d+: .*the file is truncated"):
            Vocabulary.from_files(beside | {"vocab.txt": whole[:size]})
    edited = whole.replace(b"[unused0]", b"mine") + b"more"
    tokens = Vocabulary.from_files(beside | {"vocab.txt": edited}).tokens
    assert (tokens[5], tokens[-2:]) == ("mine", ("last", "more"))


@pytest.mark.parametrize("beside", [{"added_tokens": {"x": 11}}, {"config": {"vocab_size": 500}}])
def test_older_folders_give_away_a_truncated_vocab_txt(tmp_path, beside):
    with pytest.raises(InputError, match="truncated"):
        Vocabulary.from_folder(write(tmp_path, vocab=UNCASED, **beside))


def test_what_the_first_release_reads_keeps_its_version_and_fingerprint():
    plain = Vocabulary.from_tokens(UNCASED).with_words(["a-b"])
    assert (plain.format_version, plain.fingerprint[:16]) == (1, "afe041ac2eb9d466")
    for change in {"template": Template(2, 0)}, {"matching": {"a-b": MARKER}}:
        newer = dataclasses.replace(plain, **change)
        assert newer.format_version == 2
        assert newer.fingerprint != plain.fingerprint
        assert Vocabulary.from_files(newer.to_files()) == newer


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}}, "BertJapanese"),
        ({"tokenizer": {"model": {"type": "Unigram"}}}, "Unigram"),
        ({"tokenizer_config": {"truncation_side": "left"}}, "truncation_side='left'"),
        ({"tokenizer_config": {"padding_side": "left"}}, "padding_side='left'"),
        ({"tokenizer_config": {"auto_map": {"AutoTokenizer": ["a.B", None]}}}, "auto_map"),
        ({"tokenizer_config": []}, "expected a JSON object"),
        ({"tokenizer_config": {"do_lower_case": "false"}}, "do_lower_case"),
        ({"added_tokens": {"a": 10**12}}, "ids don't count up"),
    ],
)
def test_a_foreign_or_damaged_tokenizer_is_refused(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        Vocabulary.from_folder(write(tmp_path, vocab=SPECIAL, **contents))


def test_its_own_files_give_back_an_equal_vocabulary(tmp_path):
    special = SpecialTokens(pad="<S>")
    vocabulary = Vocabulary(UNCASED, True, False, False, special_tokens=special)
    vocabulary = vocabulary.with_words(["New York", "Kinase", "[unused0]"])
    for name, content in vocabulary.to_files().items():
        (tmp_path / name).write_bytes(content)
    assert Vocabulary.from_folder(tmp_path) == vocabulary
    assert Vocabulary.from_folder(tmp_path).fingerprint == vocabulary.fingerprint


def test_the_fingerprint_follows_tokens_and_settings():
    vocabulary = Vocabulary(UNCASED, True, True)
    changes = [{}, {"tokens": CASED}, {"lowercase": False}, {"strip_accents": False}]
    assert len({dataclasses.replace(vocabulary, **change).fingerprint for change in changes}) == 4


def test_words_are_appended_once_and_whole_ones_are_skipped():
    words = ["Kinasé", "A", "", "COVID-19", "kinase", "covid-19", "[SEP]"]
    vocabulary = Vocabulary.from_tokens(UNCASED).with_words(words)
    assert vocabulary.tokens == (*UNCASED, "kinase", "COVID-19")
    assert vocabulary.with_words(words) == vocabulary


def test_a_vocabulary_needs_no_tensorflow():
    code = "import sys, keras_bert.text.vocabulary; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_lowercase_step_before_berts_normalizer_lowers_and_keeps_accents(caplog):
    stored = Vocabulary.from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "é", "É"]).to_files()
    backend = json.loads(stored["tokenizer.json"])
    steps = [{"type": "Lowercase"}, backend["normalizer"]]
    backend["normalizer"] = {"type": "Sequence", "normalizers": steps}
    read = Vocabulary.from_files(stored | {"tokenizer.json": json.dumps(backend).encode()})
    assert read.normalizer.words("É") == ["é"]
    assert "drops that step" in caplog.text
