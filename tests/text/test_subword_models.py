"""Byte-level BPE, Unigram, and WordPiece with MPNet's tokens."""

import functools
import json
import time

import numpy as np
import pytest
import tokenizers

from keras_bert.data.pretraining.documents import SentenceFinder
from keras_bert.errors import InputError
from keras_bert.text.for_apps import files_for_apps
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.tokenizer_json import replace_step
from keras_bert.text.vocabulary import Vocabulary
from tests.text import small_tokenizers
from tests.text.peer_tokenizers import differing, ids_from_json, random_texts_for_subwords
from tests.text.small_tokenizers import KINDS, VARIANTS, variant

WITH_SPACE_MARKS = ["roberta", "modernbert", "xlm-roberta", "mmbert"]
SLOW_VARIANTS = [pytest.param(name, marks=pytest.mark.slow) for name in VARIANTS]


@functools.cache
def vocabulary_of(name):
    return Vocabulary.from_files(variant(name))


@functools.cache
def tokenizer_of(name):
    return BertTokenizer(vocabulary_of(name))


def pieces(tokenizer, text):
    return [tokenizer.vocabulary.tokens[index] for index in tokenizer.encode(text).values]


def changed(kind, stage, change):
    stored = variant(kind)
    backend = json.loads(stored["tokenizer.json"])
    backend[stage] = (backend[stage] or {}) | change
    return stored | {"tokenizer.json": json.dumps(backend).encode()}


@pytest.mark.parametrize("name", [*KINDS, *SLOW_VARIANTS])
def test_random_texts_give_the_ids_of_tokenizers(name):
    texts = [*random_texts_for_subwords(seed=0, count=2000), "XYZ YZ", "covid_ covid. acovid"]
    expected = ids_from_json(variant(name)["tokenizer.json"].decode(), texts)
    assert not differing(texts, tokenizer_of(name).encode(texts).to_list(), expected)


@pytest.mark.parametrize("name", [*KINDS, *SLOW_VARIANTS])
def test_our_files_and_those_for_apps_give_back_the_vocabulary_and_its_ids(name):
    tokenizer, vocabulary = tokenizer_of(name), vocabulary_of(name)
    for_apps = files_for_apps(tokenizer)
    for stored in (vocabulary.to_files(), for_apps | {"labels.txt": b"no\n"}):
        again = Vocabulary.from_files(stored)
        assert (again, again.fingerprint) == (vocabulary, vocabulary.fingerprint)
    texts = [*random_texts_for_subwords(seed=1, count=200), " a ".join(vocabulary.special_tokens)]
    expected = ids_from_json(for_apps["tokenizer.json"].decode(), texts)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)


@pytest.mark.parametrize("name", [*KINDS, "prefix space", "spaces kept"])
def test_a_file_of_tokenizers_1_is_read_like_the_older_one(name):
    stored, older = variant(name), vocabulary_of(name)
    content = tokenizers.Tokenizer.from_str(stored["tokenizer.json"].decode()).to_str()
    newer = Vocabulary.from_files(stored | {"tokenizer.json": content.encode()})
    assert (newer.tokens, newer.template) == (older.tokens, older.template)
    untrimmed = {"trim_offsets": None}  # Version 1 has no offsets.
    if older.subwords:
        assert vars(newer.subwords) | untrimmed == vars(older.subwords) | untrimmed


def test_every_kind_and_variant_has_a_fingerprint_of_its_own_and_a_newer_format():
    vocabularies = [vocabulary_of(name) for name in (*KINDS, *VARIANTS)]
    assert len({vocabulary.fingerprint for vocabulary in vocabularies}) == len(vocabularies)
    versions = {name: vocabulary_of(name).format_version for name in (*KINDS, *VARIANTS)}
    newest = dict.fromkeys(["albert", "mmbert", "unigram, byte fallback"], 3)
    assert versions == dict.fromkeys(versions, 2) | newest


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("roberta", "<s> a </s> </s> b </s>"),
        ("modernbert", "[CLS] a [SEP] b [SEP]"),
        ("xlm-roberta", "<s> ▁a </s> </s> ▁b </s>"),
        ("mmbert", "<bos> ▁a <eos> ▁b <eos>"),
        ("mpnet", "<s> a </s> </s> b </s>"),
    ],
)
def test_a_pair_follows_the_post_processor(kind, expected):
    inputs = tokenizer_of(kind)("a", "b")
    assert [vocabulary_of(kind).tokens[i] for i in inputs["token_ids"][0]] == expected.split()
    assert not inputs["segment_ids"].numpy().any()


@pytest.mark.parametrize("kind", KINDS)
def test_typed_special_tokens_are_text_but_for_a_mask_on_request(kind):
    tokenizer, vocabulary = tokenizer_of(kind), vocabulary_of(kind)
    typed = tokenizer.encode(" ".join([*vocabulary.special_tokens, "<unk>"])).values.numpy()
    assert not {vocabulary.tokens[index] for index in typed} & {*vocabulary.special_tokens, "<unk>"}

    texts = [f"a {vocabulary.special_tokens.mask} film", "a [MASK] film"]
    tokens = tokenizer.tokenize(texts, keep_mask=True)
    a, film = tokenizer.encode("a film").values.numpy()
    assert tokens.ids.to_list() == [[a, vocabulary.mask_id, film]] * 2
    assert (tokens.starts[1, 1], tokens.ends[1, 1]) == (2, 8)
    for_apps = files_for_apps(tokenizer, keep_mask=True)["tokenizer.json"].decode()
    assert ids_from_json(for_apps, texts[:1]) == [[a, vocabulary.mask_id, film]]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [  # From `tokenizers` 0.23, the last that gives offsets.
        ("roberta", [(0, 1), (2, 2), (3, 7), (8, 8), (8, 9), (9, 10), (9, 10)]),
        ("modernbert", [(0, 1), (1, 3), (3, 4), (4, 5), (5, 6), (6, 7), (7, 8), (8, 9)]),
        ("xlm-roberta", [(0, 1), (3, 7), (8, 9), (8, 9)]),
    ],
)
def test_offsets_are_those_of_tokenizers(kind, expected):
    _, starts, ends = tokenizer_of(kind).encode_with_offsets(["", "a  film e\u0301"])
    assert list(zip(starts.to_list()[1], ends.to_list()[1], strict=True)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_words_are_berts_under_every_model(kind):
    texts = ["  In Paris.  The e\u0301 \n(film) 你好x ", "", "Zq"]
    tokens = tokenizer_of(kind).tokenize(texts)
    found = []
    for text, _, *row in zip(texts, *(part.to_list() for part in tokens), strict=True):
        starts, ends, begins = row
        firsts = np.flatnonzero(begins)
        lasts = np.append(firsts, len(begins))[1:] - 1
        found.append([text[starts[a] : ends[b]] for a, b in zip(firsts, lasts, strict=True)])
    first = ["In", "Paris", ".", "The", "e\u0301", "(", "film", ")", "你", "好", "x"]
    assert found == [first, [], ["Zq"]]


@pytest.mark.parametrize("name", [*WITH_SPACE_MARKS, "prefix space", "spaces kept"])
def test_no_span_of_pieces_starts_or_ends_with_a_space(name):
    texts = random_texts_for_subwords(seed=2, count=500)
    tokens = tokenizer_of(name).tokenize(texts)
    for text, _, starts, ends, begins in zip(texts, *(p.to_list() for p in tokens), strict=True):
        assert begins[:1] in ([], [True])
        assert (starts, ends) == (sorted(starts), sorted(ends))
        for span in (text[start:end] for start in starts for end in ends):
            assert span == span.strip(" \t\r\n\xa0\u3000")


@pytest.mark.parametrize("kind", WITH_SPACE_MARKS)
def test_tokens_are_readable_and_decode_to_the_text(kind):
    tokenizer, vocabulary = tokenizer_of(kind), vocabulary_of(kind)
    ids = tokenizer.encode("a “film éa.").values.numpy()
    assert tokenizer.decode([[*ids, vocabulary.pad_id]]).numpy()[0].decode() == "a “film éa."
    ids = tokenizer.encode("a filmly. 你").values.numpy()[1:]
    assert [vocabulary.readable_tokens[index] for index in ids] == ["film", "ly", ".", "你"]
    assert list(vocabulary.continues_word[ids]) == [False, True, False, False]


@pytest.mark.parametrize("kind", KINDS)
def test_a_sentence_starts_at_the_word_after_a_full_stop(kind):
    tokenizer = tokenizer_of(kind)
    ids = tokenizer.encode("a film is good. it is fine .").values.numpy()
    assert list(SentenceFinder(tokenizer.vocabulary)(ids)) == [5]


@pytest.mark.parametrize("kind", WITH_SPACE_MARKS)
def test_an_added_word_is_one_id_and_leaves_longer_words_alone(kind):
    old = tokenizer_of(kind)
    new = BertTokenizer(old.vocabulary.with_words(["kinase", "film", "covid-19", "kinase"]))
    assert new.vocabulary.tokens == (*old.vocabulary.tokens, "kinase", "covid-19")
    assert pieces(new, "kinase covid-19 film") == ["kinase", "covid-19", pieces(old, "a film")[1]]
    assert pieces(new, "a kinases") == pieces(old, "a kinases")
    assert Vocabulary.from_files(new.vocabulary.to_files()) == new.vocabulary


def test_lower_casing_is_refused_where_the_tokenizer_has_no_such_setting(tmp_path):
    folder = small_tokenizers.write("roberta", tmp_path)
    assert not Vocabulary.from_folder(folder, lowercase=False).lowercase
    with pytest.raises(InputError, match="Leave out --do_lower_case"):
        Vocabulary.from_folder(folder, lowercase=True)


def test_albert_lower_cases_strips_accents_and_points_at_the_original_characters():
    tokenizer, text = tokenizer_of("albert"), "``PÁRIS''' ﬁlm"
    assert pieces(tokenizer, text) == ["▁", '"', "pa", "ris", '"', "'", "▁film"]
    _, starts, ends = (part.to_list()[0] for part in tokenizer.encode_with_offsets(text))
    quoted = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    assert quoted == ["``", "``", "PÁ", "RIS", "''", "'", "ﬁlm"]


def test_alberts_class_takes_its_casing_from_the_config(tmp_path):
    stored = small_tokenizers.configured("albert", keep_accents=True, do_lower_case=False)
    backend = json.loads(stored["tokenizer.json"])
    del backend["normalizer"]["normalizers"][2:5]
    stored["tokenizer.json"] = json.dumps(backend).encode()
    assert pieces(BertTokenizer(Vocabulary.from_files(stored)), "éA") == ["▁", "é", "<unk>"]

    folder = small_tokenizers.write("albert", tmp_path)
    assert Vocabulary.from_folder(folder, lowercase=True) == vocabulary_of("albert")
    with pytest.raises(InputError, match="it lower-cases them and strips their accents"):
        Vocabulary.from_folder(folder, lowercase=False)


def test_under_albert_a_word_is_added_only_if_its_normalized_form_is_new():
    old = vocabulary_of("albert")
    new = BertTokenizer(old.with_words(["Fílm", "Kinase", "kinase"]))
    assert new.vocabulary.tokens == (*old.tokens, "Kinase")
    assert pieces(new, "FILM KINASE") == ["▁film", "Kinase"]


@pytest.mark.parametrize("name", ["mmbert", "unigram, byte fallback"])
def test_each_byte_of_an_unknown_character_spans_that_character(name):
    tokenizer = tokenizer_of(name)
    assert pieces(tokenizer, "aЖ😀") == ["▁a", *(f"<0x{byte:02X}>" for byte in "Ж😀".encode())]
    ids, starts, ends = tokenizer.encode_with_offsets("aЖ😀")
    assert (starts.to_list(), ends.to_list()) == ([[0, 1, 1, 2, 2, 2, 2]], [[1, 2, 2, 3, 3, 3, 3]])
    assert tokenizer.decode(ids).numpy()[0].decode() == "aЖ😀"


def test_without_an_unknown_token_bpe_gives_an_id_that_no_text_has():
    stored = variant("roberta") | {"tokenizer_config.json": b'{"unk_token": "<none>"}'}
    vocabulary = Vocabulary.from_files(stored)
    assert vocabulary.tokens[vocabulary.unk_id] == "<pad>"


def test_the_tokenizers_class_puts_its_prefix_space_over_the_files():
    config = {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True}
    stored = variant("roberta") | {"tokenizer_config.json": json.dumps(config).encode()}
    assert Vocabulary.from_files(stored) == vocabulary_of("prefix space")


def test_a_class_has_no_prefix_space_unless_its_config_says_so():
    stored = variant("roberta") | {"tokenizer.json": variant("prefix space")["tokenizer.json"]}
    assert Vocabulary.from_files(stored) == vocabulary_of("roberta")


@pytest.mark.parametrize("class_name", ["XLMRobertaTokenizer", "CamembertTokenizerFast"])
@pytest.mark.parametrize("name", ["xlm-roberta", "spaces kept"])
def test_a_unigram_class_splits_at_white_space_whatever_its_file_does(class_name, name):
    backend = json.loads(variant(name)["tokenizer.json"])
    backend["pre_tokenizer"] = small_tokenizers.METASPACE
    stored = small_tokenizers.configured("xlm-roberta", tokenizer_class=class_name)
    vocabulary = Vocabulary.from_files(stored | {"tokenizer.json": json.dumps(backend).encode()})
    assert vocabulary == vocabulary_of("xlm-roberta")
    for_apps = files_for_apps(BertTokenizer(vocabulary))["tokenizer.json"].decode()
    assert ids_from_json(for_apps, ["film \n"]) == [[vocabulary.ids["▁film"]]]


def test_debertas_class_builds_its_own_steps():
    charsmap, _, runs = vocabulary_of("deberta-v3").subwords.normalizers
    strip = {"type": "Strip", "strip_left": True, "strip_right": True}
    of_version_4 = changed("deberta-v3", "normalizer", {"normalizers": [strip, charsmap, runs]})
    assert Vocabulary.from_files(of_version_4) == vocabulary_of("deberta-v3")
    bare = changed("deberta-v3", "normalizer", {"normalizers": []})
    assert Vocabulary.from_files(bare) == vocabulary_of("no charsmap")
    uncased = small_tokenizers.configured("deberta-v3", do_lower_case=True)
    assert Vocabulary.from_files(uncased).lowercase
    with pytest.raises(InputError, match="split_by_punct=True"):
        Vocabulary.from_files(small_tokenizers.configured("deberta-v3", split_by_punct=True))


def test_a_normalizer_that_its_class_would_drop_is_followed():
    stored = changed("xlm-roberta", "normalizer", {"type": "NFC"})
    assert Vocabulary.from_files(stored).subwords.normalizers == ({"type": "NFC"},)


def test_a_stray_vocab_txt_never_stands_in(tmp_path):
    folder = small_tokenizers.write("roberta", tmp_path)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n")
    assert Vocabulary.from_folder(folder) == vocabulary_of("roberta")
    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        Vocabulary.from_folder(folder)
    (folder / "tokenizer_config.json").unlink()
    (folder / "config.json").write_text('{"model_type": "xlm-roberta"}')
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        Vocabulary.from_folder(folder)


@pytest.mark.parametrize(
    ("kind", "stage", "change", "message"),
    [
        ("roberta", "normalizer", {"type": "Nmt"}, "normalizer Nmt"),
        ("roberta", "normalizer", replace_step("String", "ab", "c"), "normalizer Replace.*ab"),
        ("roberta", "pre_tokenizer", {"type": "Digits"}, "pre_tokenizer Digits"),
        ("roberta", "pre_tokenizer", {"use_regex": False}, "use_regex=False"),
        ("roberta", "model", {"dropout": 0.1}, "dropout=0.1"),
        ("roberta", "model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("roberta", "model", {"ignore_merges": True}, "ignore_merges=True"),
        ("roberta", "model", {"vocab": {"a": 0}}, "no token for the byte"),
        ("roberta", "model", {"merges": ["Q Q"]}, "a merge makes 'QQ'"),
        ("modernbert", "model", {"type": "WordLevel"}, "WordLevel"),
        ("modernbert", "post_processor", {"type": "ByteLevel"}, "post_processor ByteLevel"),
        ("xlm-roberta", "model", {"byte_fallback": True}, "no token for the byte 0x00"),
        ("mmbert", "model", {"byte_fallback": False}, "BPE with the pre_tokenizer Metaspace"),
        ("mmbert", "pre_tokenizer", {"split": False}, "split=False"),
        ("xlm-roberta", "normalizer", {"precompiled_charsmap": "AAAAAQID"}, "Save the tokenizer"),
        ("spaces kept", "pre_tokenizer", {"prepend_scheme": "first"}, "prepend_scheme='first'"),
    ],
)
def test_a_step_that_we_lack_is_refused_by_name(kind, stage, change, message):
    with pytest.raises(InputError, match=message):
        Vocabulary.from_files(changed(kind, stage, change))


@pytest.mark.parametrize("kind", WITH_SPACE_MARKS)
def test_broken_utf8_is_read_as_python_reads_it(kind):
    texts = [b"a \xff\xe2 b\xff", b"\xff", b"\xed\xa0\x80 film"]
    expected = [text.decode(errors="replace") for text in texts]
    assert (
        tokenizer_of(kind).encode(texts).to_list() == tokenizer_of(kind).encode(expected).to_list()
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", WITH_SPACE_MARKS)
@pytest.mark.parametrize("unit", ["film", " ", "\u0301\u0323", " [MASK]"])
def test_time_is_linear_in_a_text_of_up_to_a_megabyte(kind, unit, request):
    if (kind, unit) == ("xlm-roberta", "\u0301\u0323"):
        reason = "SentencePiece's op takes quadratic time on one run of unknown characters."
        request.applymarker(pytest.mark.xfail(reason=reason))

    def seconds(size):
        start = time.process_time()
        tokenizer_of(kind).tokenize(unit * (size // len(unit.encode())), keep_mask=True)
        return time.process_time() - start

    seconds(100)
    assert seconds(1_000_000) < 30 * seconds(100_000)


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta", "mpnet"])
def test_saved_files_still_name_the_first_and_last_token(kind):
    stored = Vocabulary.from_files(small_tokenizers.contents(kind)).to_files()
    config = json.loads(stored["tokenizer_config.json"])
    assert (config["bos_token"], config["eos_token"]) == ("<s>", "</s>")
