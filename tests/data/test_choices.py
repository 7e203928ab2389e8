import pytest

from keras_bert.data.readers.choices import iter_choices
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError

HEADER = "context,ending0,ending1,label\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", labelled=True, **keywords):
        (tmp_path / name).write_text(content)
        found = iter_choices(tmp_path / name, TableOptions(), labelled=labelled, **keywords)
        return [(choice.context, choice.endings, choice.label) for choice in found]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", HEADER + "Dogs,sing,bark,1\n"),
        ("a.csv", HEADER + "Dogs,sing,bark,1.0\n"),
        ("a.csv", "Question;Option B;Option A;Answer\nDogs;bark;sing;B\n"),
        ("a.jsonl", '{"text": "Dogs", "endings": ["sing", "bark"], "label": "bark"}'),
    ],
)
def test_a_label_is_an_index_a_letter_or_the_ending(read, name, content):
    assert read(content, name) == [("Dogs", ("sing", "bark"), 1)]
    assert read(content, name, labelled=False) == [("Dogs", ("sing", "bark"), None)]


def test_swag_is_fed_as_in_the_paper(read):
    expected = [("Rain.", ("It a", "It b", "It c", "It d"), 0)]
    regular = ",sent1,sent2,ending0,ending1,ending2,ending3,label\n0,Rain.,It,a,b,c,d,0\n"
    distractors = ",".join(f"distractor-{n}" for n in range(4))
    assert read(regular) == expected
    assert read(f"gold-ending,{distractors},sent1,sent2\na,b,c,d,,Rain.,It\n") == expected


def test_codah_has_no_header(read):
    assert read("o\tI am\ta\tb\tc\td\t3\n", "a.tsv") == [("I am", tuple("abcd"), 3)]


def test_ending_columns_can_be_named(read):
    content = "text,left,right,label\nGo,x,y,0\n"
    assert read(content, ending_columns=["right", "left"]) == [("Go", ("y", "x"), 0)]
    with pytest.raises(InputError, match="--ending_columns"):
        read(content)


def test_the_whole_file_tells_numbers_as_text_from_indices(read):
    assert [label for *_, label in read(HEADER + "a,1,0,1\nb,5,7,7\n")] == [0, 1]


def test_labels_that_may_count_from_one_are_pointed_out(read, caplog):
    read(HEADER + "a,x,y,1\n")
    assert "no label is 0" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", HEADER + "a,x,y,1\nb,x,y,2\n", "line 3: .*counts from 1"),
        ("a.csv", HEADER + "a,1,0,1\n", "line 2: .*could mean two"),
        ("a.csv", HEADER + "a,x,y,z\n", "line 2: .*names no ending"),
        ("a.csv", HEADER + "a,x,,0\n", "line 2: 'ending1' is empty"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", "text,endings\na,[1 2]\nb,[1 2 3]\n", "line 3: 3 endings"),
        (
            "a.jsonl",
            '{"text": "", "A": 1, "B": 2}\n{"text": "", "A": 1, "B": 2, "C": 3}',
            "line 2: 3 endings",
        ),
    ],
)
def test_bad_rows_are_refused_with_their_line(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "size"),
    [("swag/test.sample.csv", 40), ("swag/val_full.sample.csv", 20), ("codah/full_data.tsv", 2776)],
)
def test_real_files_keep_every_row(real_data, name, size):
    found = iter_choices(real_data / name, TableOptions(), labelled="test" not in name)
    assert [len(choice.endings) for choice in found] == [4] * size
