"""Telling a header from titles, from rows and from its own repeats."""

import pytest

from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.readers.texts import iter_texts, read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError

TABLE = "text,label\nhi,a\nbye,b\n"


@pytest.fixture
def texts(tmp_path):
    def texts(content, **flags):
        (tmp_path / "a.csv").write_bytes(content.encode())
        return [example.text for example in iter_texts(tmp_path / "a.csv", TableOptions(**flags))]

    return texts


@pytest.mark.parametrize(
    "title",
    [
        "Tickets, March 2026",
        "Tickets,March,2026,draft",
        "Tickets; all | open\tones",
        '"Tickets", as of "today',
        '"Notes:\nsee the wiki",',
        "Author,Ann\nDate,2026-03-01\n,",
        "Review, March 2026",
        "Review",
        "# exported by Ann, support\n# 2 rows",
        ",Tickets",
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_a_title_is_passed_over_and_named(texts, caplog, title, delimiter):
    assert texts(f"{title}\n{TABLE.replace(',', delimiter)}") == ["hi", "bye"]
    assert "is the header. The lines above it are not read" in caplog.text


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        (",body,kind\n0,hi,review\n1,bye,chat\n", "body", ["hi", "bye"]),
        (",body\n0,message\n1,bye\n", "body", ["message", "bye"]),
        ("body,kind,\nhi,comment,\nbye,comment,\n", "body", ["hi", "bye"]),
        ("body,kind\nhi,chat\nbye,review\n", "body", ["hi", "bye"]),
        ("body,kind,topic\nhi,review,intent\nbye,review,x\n", "body", ["hi", "bye"]),
        (",0,1\n0,hi,a\n1,bye,b\n", "0", ["hi", "bye"]),
        ("Tickets,March,2026\nbody,kind\nhi,a\n", "body", ["hi"]),
        ("Report\nbody,kind\nhi,a\n", "body", ["hi"]),
        ("Comment,by Ann\ntext,label\nhi,a\n", "text", ["hi"]),
        ("Customer words\nhi\n", "Customer words", ["hi"]),
        ("full name,comment\nAda L,hi\n", "comment", ["hi"]),
    ],
)
def test_a_doubtful_header_is_asked_about_and_the_flag_settles_it(texts, content, column, expected):
    with pytest.raises(InputError, match="--text_column"):
        texts(content)
    assert texts(content, text_column=column) == expected


@pytest.mark.parametrize(
    "content",
    [
        "great film\nbad film\n",
        "hello\nbye\n",
        "좋다\n싫다\n",
        "great film,review\nbad film,chat\n",
        "great,review\nbad,review\n",
        "1,great film,text\n2,bad film,image\n",
        "great film,1\nbad film,0\n",
    ],
)
def test_a_first_row_is_never_lost_as_a_header(texts, content):
    with pytest.raises(InputError, match=r"header.* above it"):
        texts(content)


@pytest.mark.parametrize("content", ["great,1\nbad,0\n", "great,0\nbad,1\nfine,0\n"])
def test_a_position_given_for_a_name_does_not_make_a_row_the_header(texts, content):
    with pytest.raises(InputError, match="header"):
        texts(content, text_column="1")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('n,text\n1,"a\nreview\nb"\n', ["a\nreview\nb"]),
        ("text\nhi;comment\nreview\n", ["hi;comment", "review"]),
        ("text,\ntext,\n", ["text"]),
        ("text,created at\n很好,1 May\n", ["很好"]),
        (",text\n0,hi\n1,text me\n", ["hi", "text me"]),
        ("Unnamed: 0,text,0,1\n0,hi,0,1\n", ["hi"]),
    ],
)
def test_a_plain_header_is_not_doubted_for_what_its_rows_hold(texts, content, expected):
    assert texts(content) == expected


def test_rows_above_the_header_are_not_taken_for_a_title(texts):
    with pytest.raises(InputError, match="line 1 looks like a row, but the header is at line 2"):
        texts("first,a\n" + TABLE)


@pytest.mark.parametrize(
    "again", ["text,label", "\ufefftext,label", '\ufeff"text","label"', "Text, Label"]
)
def test_the_header_of_a_joined_file_is_passed_over(texts, caplog, again):
    assert texts(f"{TABLE}{again}\nmore,a\n") == ["hi", "bye", "more"]
    assert "line 4 repeats the header" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE + "label,text\na,more\n", "line 4 repeats the header in another order"),
        (f"Tickets, May\n{TABLE}Tickets, June\n{TABLE}", "line 6 repeats the header.*title"),
    ],
)
def test_a_joined_file_that_would_be_misread_is_refused(texts, content, message):
    with pytest.raises(InputError, match=message):
        texts(content)


def test_in_one_column_the_headers_word_is_kept_as_a_text(texts, caplog):
    assert texts("text\nhi\ntext\n") == ["hi", "text"]
    assert "line 3 is read as a text" in caplog.text


def test_joined_conll_files_lose_their_headers(tmp_path):
    (tmp_path / "a.conll").write_text("\ufeffword tag\nAda B-PER\n" * 2)
    sentences = read_sentences(tmp_path / "a.conll", TableOptions(), tagged=True)
    assert [(one.words, one.tags) for one in sentences] == [(("Ada",), ("B-PER",))] * 2


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("1,a,1\nTotal,,1\n", 3),
        ("1,a,1\nGrand Total (1),x,1\n", 3),
        ("1,a,1\nSubtotal:,,1\n2,b,1\n", 3),
        ("1,a,average\n2,b,average\n", None),
        ("1,total loss,1\n", None),
    ],
)
def test_totals_are_pointed_out_in_any_column(texts, caplog, rows, line):
    assert len(texts("id,text,score\n" + rows)) == rows.count("\n")
    assert f"line {line} is read as an example" in caplog.text if line else not caplog.text


@pytest.mark.parametrize("other", ["Label", "label.1", "ｌabel", "label\u200b"])
def test_columns_that_look_alike_are_refused_until_one_is_named(tmp_path, other):
    path = tmp_path / "a.csv"
    path.write_text(f"text,label,{other}\nhi,x,y\n")
    with pytest.raises(InputError, match=r"2 columns called 'label'.*Rename one"):
        read_labelled(path, TableOptions(), problem_type=None)
    [example] = read_labelled(path, TableOptions(label_column=other), problem_type=None)
    assert example.label == "y"
