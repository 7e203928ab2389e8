import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError

SENTENCES = [(("Ada", '"'), ("B-PER", "O")), (("#",), ("O",))]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")

    def read(content, name="a.conll", tagged=True, **flags):
        (folder / name).write_bytes(content.encode())
        sentences = read_sentences(folder / name, TableOptions(**flags), tagged=tagged)
        return [(sentence.words, sentence.tags) for sentence in sentences]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", '-DOCSTART- -X- O\n\nAda NNP B-PER\n"  "  O\n\n\n# # O'),
        ("a.conll", '\ufeffAda\tB-PER\r\n"\tO \r\n\t\r\n#\tO\r\n'),
        ("a.conll", '# sent_id = 1\nAda B-PER\n" O\n\n# O\n'),
        ("a.TSV", 'Tag\tWord\nB-PER\t"Ada"\nO\t""""\n\t\nO\t#\n'),
        ("a.txt", '"Ada"\t"B-PER"\n""""\t"O"\n\n"#"\t"O"\n'),
        ("a.jsonl", "\n".join(json.dumps({"tokens": w, "ner_tags": t}) for w, t in SENTENCES)),
        ("a.csv", "words;tags\n['Ada' '\"'];['B-PER', 'O']\n['#'];['O']\n"),
        ("a.tsv", 'sentence_id\twords\tlabels\na\tAda\tB-PER\na\t"\tO\nb\t#\tO\n'),
        ("a.csv", 'Sentence #,Word,Tag\nSentence: 1,Ada,B-PER\n,"""",O\nSentence: 2,#,O\n'),
    ],
)
def test_all_layouts_give_the_same_sentences(read, name, content):
    assert read(content, name) == SENTENCES
    assert read(content, name, tagged=False) == [(words, None) for words, _ in SENTENCES]


def test_words_to_tag_need_no_tags(read):
    assert read("a\n\u200b\nb\n", tagged=False) == [(("a", "\u200b", "b"), None)]
    assert read("a\tO\nNew York\n", tagged=False) == [(("a", "New York"), None)]
    with pytest.raises(InputError, match=r"line 2: .*one word a line"):
        read("Ada wrote it\nBo read\n", tagged=False)


def test_columns_can_be_chosen_by_number(read):
    content = "1\tAda\tPROPN\t_\n2\twrote\tVERB\t_\n"
    with pytest.raises(InputError, match="--text_column=2"):
        read(content)
    assert read(content, text_column="2", label_column="3") == [
        (("Ada", "wrote"), ("PROPN", "VERB"))
    ]


def test_conll_u_has_no_words_in_its_ranges_and_empty_nodes(read):
    lines = [
        "# from a blog",
        "1-2 du _ _",
        "1 de _ ADP",
        "2 le _ DET",
        "2.1 gros _ _",
        "3 2.1 _ NUM",
    ]
    assert read("\n".join(lines), "a.conllu", text_column="2", label_column="4") == [
        (("de", "le", "2.1"), ("ADP", "DET", "NUM"))
    ]


def test_sentence_ids_with_no_header_are_not_taken_for_words(read):
    content = "s1 Ada B-PER\ns1 wrote O\ns2 Bo B-PER\ns2 read O\n"
    with pytest.raises(InputError, match="--text_column=2 --label_column=3"):
        read(content)
    sentences = read(content, text_column="2", label_column="3")
    assert [words for words, _ in sentences] == [("Ada", "wrote"), ("Bo", "read")]


def test_io_tags_need_no_warning(read, caplog):
    assert read("Ada PER\nKing PER\nwrote O\n") == [(("Ada", "King", "wrote"), ("PER", "PER", "O"))]
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a O\nb\n", "line 2: expected 2 columns"),
        ("a.conll", "a\nb\n", "line 1: the word has no tag"),
        ("a.conll", "B-PER Ada\nO wrote\n", "--text_column=2 --label_column=1"),
        ("a.conll", "word tag\n", "no sentences"),
        ("a.conll", "\n", "no sentences"),
        ("a.jsonl", '{"words": ["a", "b"], "tags": ["O"]}', "line 1: 2 words have 1 tags"),
        ("a.csv", "word,tag\na,O\n", "line 2: 'word' is not a list"),
    ],
)
def test_bad_files_are_refused_with_their_line(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("a O\n\nb I-PER\nc I-PER\nd I-LOC\n", "2 entities start with I-"),
        ("a 0\nb 3\n", "numbers"),
        ("My corpus\n\na B-PER\n", "line 1: the tag 'corpus'"),
        ("a B-PER checked\n", "--label_column=2"),
    ],
)
def test_doubtful_tags_are_pointed_out(read, caplog, content, warning):
    read(content)
    assert warning in caplog.text


words = st.text(st.characters(codec="utf-8", exclude_characters=" \t\r\n\0\ufeff"), min_size=1)
pairs = st.tuples(words, st.sampled_from(["O", "B-X", "I-X"]))


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.lists(pairs, min_size=1, max_size=4), min_size=1, max_size=3), st.booleans())
def test_any_word_survives_conll_columns(read, sentences, tabs):
    gap = "\t" if tabs else " "
    content = "\n".join("".join(f"{word}{gap}{tag}\n" for word, tag in x) for x in sentences)
    assert read(content) == [tuple(zip(*sentence, strict=True)) for sentence in sentences]


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("wnut17train.conll", (3394, 62_730)),
        ("emerging.dev.conll", (1009, 15_733)),
        ("emerging.test.annotated", (1287, 23_394)),
    ],
)
def test_wnut_keeps_every_sentence_and_word(real_data, name, sizes):
    sentences = read_sentences(real_data / "wnut17" / name, TableOptions(), tagged=True)
    assert (len(sentences), sum(len(sentence.words) for sentence in sentences)) == sizes


@pytest.mark.parametrize("title", ["March report\n\n", "# Exported on Monday\n", "Names\n"])
def test_a_title_above_the_columns_header_is_no_sentence(title, tmp_path, caplog):
    (tmp_path / "a.tsv").write_text(title + "word\ttag\nAda\tB-PER\n")
    [sentence] = read_sentences(tmp_path / "a.tsv", TableOptions(), tagged=True)
    assert (sentence.words, sentence.tags) == (("Ada",), ("B-PER",))
    assert "The lines above it are not read" in caplog.text


@pytest.mark.parametrize(
    ("name", "header", "texts"),
    [
        ("a.txt", "", ["Bob went to Paris today.", "Ada likes New York today."]),
        ("a.txt", "", ["Bob  went home", "Ada", "She likes\tNew York"]),
        ("a.txt", "", ["Bob went home"]),
        ("a.txt", "", ["田中は東京に行く。", "山本は京都に行く。"]),
        ("a.txt", "", ["田中は東京に行きました", "他去了北京。"]),
        ("a.tsv", "text\n", ["Ada Lee", "Bo King"]),
        ("a.tsv", "review\n", ["Bob went home", "Ada did too"]),
    ],
)
def test_texts_to_tag_stay_whole(tmp_path, name, header, texts):
    (tmp_path / name).write_text(header + "\n".join(texts) + "\n")
    sentences = read_sentences(tmp_path / name, TableOptions(), tagged=False)
    assert [sentence.original for sentence in sentences] == texts


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("Ada\nwrote\nit.\n", ["Ada wrote it."]),
        ("田中\nは\n東京\n。\n", ["田中 は 東京 。"]),
        ("Ada O\nwrote O\n", ["Ada wrote"]),
        ("Ada NNP B-NP\nwrote VBD B-VP\n. . O\n", ["Ada wrote ."]),
        ("Ada noun\nwrote verb\n\nBo noun\n", ["Ada wrote", "Bo"]),
        ("Ada\tnoun\nwrote\tverb\n", ["Ada wrote"]),
    ],
)
def test_words_to_tag_stay_words_in_a_txt_file(read, content, words):
    assert read(content, "a.txt", tagged=False) == [(tuple(x.split()), None) for x in words]


def test_lines_that_may_be_texts_or_columns_are_refused_with_a_fix(read):
    with pytest.raises(InputError, match=r"line 1: .*--text_column=1.*\.tsv"):
        read("Ada Lee\nBo King\n", "a.txt", tagged=False)
    assert read("Ada Lee\nBo King\n", "a.txt", False, text_column="1") == [(("Ada", "Bo"), None)]


@pytest.mark.parametrize(("name", "gap"), [("a.csv", ","), ("a.tsv", "\t")])
def test_sentence_ids_may_start_again_in_each_document(read, caplog, name, gap):
    content = "doc_id,sentence_id,word,tag\n1,1,Ada,B-PER\n1,1,wrote,O\n2,1,Bo,B-PER\n2,2,Hi,O\n"
    sentences = read(content.replace(",", gap), name)
    assert [words for words, _ in sentences] == [("Ada", "wrote"), ("Bo",), ("Hi",)]
    assert not caplog.text


@pytest.mark.parametrize("source", ["http://x [2009]", "Die Zeit vom 2.3.2005\t[2005-03-02]\t"])
def test_germevals_sources_are_comments(read, source):
    content = f"#\t{source}\n1\tAda\tB-PER\tO\n2\t#\tO\tO\n\n" * 2
    with pytest.raises(InputError, match="--text_column=2 --label_column=3"):
        read(content, "a.tsv")
    sentences = read(content, "a.tsv", text_column="2", label_column="3")
    assert sentences == [(("Ada", "#"), ("B-PER", "O"))] * 2
