import pytest

from keras_bert.data.tags import (
    Parts,
    Scheme,
    Sentence,
    entities,
    join_words,
    split_tags,
    tags_of_parts,
)


@pytest.mark.parametrize(
    "tags",
    [
        "PER-B,PER-I,O,LOC-B",
        "PER_B,PER_I,-,LOC_B",
        "PER-b,PER-i,o,LOC-b",
        "PER-B,PER-E,O,LOC-S",
        "PER/B,PER/L,O,LOC/U",
        "PER-I,PER-I,O,LOC-I",
        "b-PER,i-PER,o,b-LOC",
        "B:PER,I:PER,O,B:LOC",
        "B PER,I PER,O,B LOC",
        "B.PER,I.PER,0,B.LOC",
        "BPER,IPER,O,BLOC",
        "B-PER,E-PER,O,W-LOC",
        "B-PER,PER-I,O,LOC-B,PER-B",
    ],
)
def test_a_span_is_read_however_its_tags_are_spelled(tags):
    assert entities(tags.split(","))[:2] == [("PER", 0, 2), ("LOC", 3, 4)]


@pytest.mark.parametrize(
    "tags",
    [
        "NN-TL NN B S I",
        "B S",
        "i-adj na-adj noun",
        "V-I V-T N-S N-M",
        "S-NOM S-GEN V A",
        "BEZ IN MD",
        "BE LE IN",
        "0 1 2",
        "- _ o NN",
    ],
)
def test_plain_tags_are_not_taken_for_a_scheme(tags):
    assert split_tags(tags.split()) == [("S", tag) for tag in tags.split()]


def test_a_type_that_is_a_schemes_letter_is_read_as_the_other_tags_are():
    assert split_tags(["S-B", "S-I", "PER-B", "PER-I", "O"])[:2] == [("B", "S"), ("I", "S")]
    assert split_tags(["B-S", "B-I", "B-PER", "I-PER", "O"])[:2] == [("B", "S"), ("B", "I")]


def test_beside_o_neighbours_with_one_plain_tag_are_one_entity():
    assert entities(["PER", "PER", "LOC", "O", "LOC"]) == [
        ("PER", 0, 2),
        ("LOC", 2, 3),
        ("LOC", 4, 5),
    ]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("アンナ は New York に いた 。", "アンナはNew Yorkにいた。"),
        ("1 9 9 8 年 北 京", "1998年北京"),
        ("ฉัน รัก กรุงเทพ", "ฉันรักกรุงเทพ"),
        ("We flew to 北京 today .", "We flew to 北京 today ."),
        ("나는 서울에 산다", "나는 서울에 산다"),
    ],
)
def test_words_are_joined_as_their_language_writes_them(words, text):
    assert join_words(words.split()) == text


def test_words_that_share_a_part_stay_one_entity():
    sentence, parts = Sentence(tuple("98年在"), None, 1), Parts([0, 2, 3], [2, 3, 4])
    tags = Scheme(["O", "B-T", "I-T"]).word_tags(sentence, parts, ["B-T", "I-T", "O"])
    assert tags == ["B-T", "I-T", "I-T", "O"]


def test_only_a_marked_part_continues_a_plain_tag():
    tags = ["NUM", "##NUM", "##NUM", "NUM", "NUM"]
    assert entities(tags) == [("NUM", 0, 3), ("NUM", 3, 4), ("NUM", 4, 5)]


@pytest.mark.parametrize(
    ("tag", "others", "expected"),
    [
        ("O", "B-X", "O O O"),
        ("-", "X_B", "- - -"),
        ("B-X", "O", "B-X I-X I-X"),
        ("I-X", "O B-X", "I-X I-X I-X"),
        ("S-X", "O", "B-X I-X E-X"),
        ("E-X", "O B-X", "I-X I-X E-X"),
        ("U-X", "O", "B-X I-X L-X"),
        ("S-X", "B-X M-X E-X", "B-X M-X E-X"),
        ("X_B", "O", "X_B X_I X_I"),
        ("b:x", "o", "b:x i:x i:x"),
        ("B", "O", "B I I"),
        ("B", "NN", "B ##B ##B"),
        ("NUM", "NOUN", "NUM ##NUM ##NUM"),
        ("PER", "O LOC", "PER PER PER"),
        ("PER", "O ##PER", "PER ##PER ##PER"),
        ("NUM", "O B-X", "NUM ##NUM ##NUM"),
    ],
)
def test_the_parts_of_a_word_stay_one_entity(tag, others, expected):
    labels = [tag, *others.split()]
    parts = tags_of_parts(tag, 3, labels)
    assert parts == expected.split()
    assert tags_of_parts(tag, 2, labels) == [parts[0], parts[-1]]
    assert tags_of_parts(tag, 1, labels) == [tag]
    kinds = [kind for _, kind in split_tags(parts + labels)]
    assert kinds[:3] == [split_tags(labels)[0][1]] * 3
