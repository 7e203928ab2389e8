"""A corpus in which every token tells its document and its place there."""

import pytest

from keras_bert.data.pretraining import blocks, masked_records, stream
from keras_bert.data.pretraining import documents as text_blocks
from keras_bert.text.tokenizer import BertTokenizer

DOCUMENTS, SENTENCES, WORDS = 40, 12, 6


@pytest.fixture(scope="session")
def tokenizer():
    """Word `wN` has the id N + 10. [PAD] is not 0, so that padding with zeros would show."""
    special = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", ".", "##s", "##ing", "é", "play"]
    return BertTokenizer(
        special + [f"w{n}" for n in range(DOCUMENTS * SENTENCES * WORDS)], lowercase=False
    )


@pytest.fixture(scope="session")
def documents():
    """Lists of sentences. The words count up through the corpus, 72 to a document."""
    words = (f"w{n}" for n in range(DOCUMENTS * SENTENCES * WORDS))
    return [
        [" ".join(next(words) for _ in range(WORDS)) for _ in range(SENTENCES)]
        for _ in range(DOCUMENTS)
    ]


@pytest.fixture
def corpus_file(tmp_path, documents):
    path = tmp_path / "corpus.txt"
    path.write_text("\n\n".join("\n".join(lines) for lines in documents) + "\n")
    return str(path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes the little corpus span many blocks and several rounds."""
    for module in (blocks, text_blocks, masked_records):
        monkeypatch.setattr(module, "BLOCK_BYTES", 1024)
    for name in ("_ROUND_BLOCKS", "_FEWEST_ROUND_BLOCKS"):
        monkeypatch.setattr(stream, name, 4)
