import dataclasses
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from keras_bert.text.for_apps import portable_files
from keras_bert.text.template import MARKER, Template
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from tests.text.peer_tokenizers import TOKENS, differing, peer_ids, random_texts, real_texts

SOURCE = Path(__file__).parents[2] / "examples/java/BertTokenizer.java"

PRINT_INPUTS = """
public class PrintInputs {
  public static void main(String[] arguments) throws Exception {
    BertTokenizer tokenizer = new BertTokenizer(new java.io.File(arguments[0]));
    for (BertTokenizer.Inputs row : new BertTokenizer.Inputs[] {
      tokenizer.inputs("a b c d", "e d c b", 8, false), tokenizer.inputs("a", null, 5, true)
    }) {
      int[][] tensors = {row.tokenIds, row.segmentIds, row.paddingMask};
      System.out.println(java.util.Arrays.deepToString(tensors));
    }
  }
}
"""


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    """Runs a compiled class."""
    if not shutil.which("javac"):
        pytest.skip("javac is not installed")
    folder = tmp_path_factory.mktemp("classes")
    (folder / "PrintInputs.java").write_text(PRINT_INPUTS)
    subprocess.run(["javac", "-d", folder, SOURCE, folder / "PrintInputs.java"], check=True)

    def run(*arguments, text=""):
        command = ["java", "-cp", folder, *arguments]
        return subprocess.run(command, input=text.encode(), capture_output=True)

    return run


@pytest.fixture(scope="module")
def tokenizer():
    marked = Vocabulary(
        (*TOKENS, "ABC"), True, True, added_tokens=("ABC",), matching={"ABC": MARKER}
    )
    return BertTokenizer(marked.with_words(["a-b", "a-bc", "[a b]"]))


def write_model(folder, tokenizer, replacements=()):
    path = folder / "model.tflite"
    path.write_bytes(b"\0\0\0\0TFL3" * 100)
    contents = tokenizer.vocabulary.to_files() | portable_files(tokenizer) | dict(replacements)
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def assert_same_ids(java, folder, tokenizer, texts):
    lines = "".join(text.replace("\n", " ") + "\n" for text in texts)
    result = java("BertTokenizer", write_model(folder, tokenizer), "-", text=lines)
    assert b"test vectors match" in result.stderr
    ids = [list(map(int, line.split())) for line in result.stdout.splitlines()]
    assert not differing(texts, ids, peer_ids(tokenizer.vocabulary, texts))


def test_random_texts_give_the_ids_of_tokenizers(java, tmp_path, tokenizer):
    assert_same_ids(java, tmp_path, tokenizer, random_texts(seed=4, count=2000))


def test_inputs_are_truncated_joined_and_padded(java, tmp_path, tokenizer):
    pair, single = map(
        json.loads, java("PrintInputs", write_model(tmp_path, tokenizer)).stdout.splitlines()
    )
    assert pair == [[2, 5, 6, 7, 3, 9, 8, 3], [0, 0, 0, 0, 0, 1, 1, 1], [1] * 8]
    assert single == [[2, 5, 3, 0, 0], [0] * 5, [1, 1, 1, 0, 0]]


def test_the_models_own_template_is_followed(java, tmp_path, tokenizer):
    mpnet = BertTokenizer(dataclasses.replace(tokenizer.vocabulary, template=Template(2, 0)))
    pair, single = map(
        json.loads, java("PrintInputs", write_model(tmp_path, mpnet)).stdout.splitlines()
    )
    assert pair == [[2, 5, 6, 3, 3, 9, 8, 3], [0] * 8, [1] * 8]
    assert single[0] == [2, 5, 3, 0, 0]


def test_a_wrong_test_vector_fails_the_check(java, tmp_path, tokenizer):
    result = java("BertTokenizer", write_model(tmp_path, tokenizer, {"test_vectors.tsv": "a\t6\n"}))
    assert result.returncode != 0
    assert b"a gives 5, not 6" in result.stderr


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize("model", ["bert-base-uncased", "bert-base-multilingual-cased"])
def test_xquad_and_nsmc_give_the_ids_of_tokenizers(java, tmp_path, real_data, model):
    tokenizer = BertTokenizer.from_pretrained(f"google-bert/{model}")
    assert_same_ids(java, tmp_path, tokenizer, real_texts(real_data, ["xquad/*", "nsmc/*"]))
