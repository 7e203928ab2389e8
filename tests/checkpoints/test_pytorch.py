"""`pytorch_model.bin` gives PyTorch's tensors, and nothing in it ever runs."""

import io
import os
import pickle
import pickletools
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bert import InputError
from keras_bert.checkpoints import huggingface, pytorch
from keras_bert.checkpoints.formats import read_checkpoint

NAME = "pytorch_model.bin"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(f"archive/{name}", member)
    return content.getvalue()


def read(folder, content):
    (folder / NAME).write_bytes(content)
    return pytorch.WEIGHTS.read(str(folder))


def one_tensor(size=6, offset=0, shape=(2, 3), strides=(3, 1)):
    """Returns a file whose only storage holds the numbers 0 to 5."""

    def data(value):
        return pickletools.optimize(pickle.dumps(value, 2))[2:-1]

    storage = b"(" + data("storage") + b"ctorch\nFloatStorage\n" + data("0") + data("cpu")
    arguments = storage + data(size) + b"tQ" + data(offset) + data(shape) + data(strides)
    program = b"\x80\x02}" + data("x") + b"ctorch._utils\n_rebuild_tensor_v2\n(" + arguments
    return zipped({"data.pkl": program + b"tRs.", "data/0": np.arange(6, dtype="f").tobytes()})


@pytest.mark.parametrize(
    "name", ["zipped", "legacy", "sharded", "views", "parameters", "float16", "bfloat16"]
)
def test_each_layout_computes_what_pytorch_does(assert_as_recorded, name):
    assert_as_recorded(name)


def test_transposed_views_are_saved_again_as_they_read(samples, tmp_path):
    views = read_checkpoint(samples / "views")
    huggingface.write(views, tmp_path)
    np.testing.assert_equal(dict(read_checkpoint(tmp_path).tensors), dict(views.tensors))


def test_safetensors_wins_unless_the_pickle_is_named(folders, tmp_path):
    folder = shutil.copytree(folders(), tmp_path / "both")
    (folder / NAME).write_bytes(b"unread")
    assert read_checkpoint(folder).tensors
    with pytest.raises(InputError, match=rf"{NAME} is not a file of torch\.save"):
        read_checkpoint(folder / NAME)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_pickle_that_names_another_callable_runs_nothing(tmp_path, protocol, is_zipped):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    program = pickle.dumps({"weight": MakesAFolder()}, protocol)
    with pytest.raises(InputError, match=rf"{NAME} names '\w+\.mkdir'.*nothing in it was run"):
        read(tmp_path, zipped({"data.pkl": program}) if is_zipped else program)
    assert not (tmp_path / "made").exists()


def test_a_whole_file_of_another_kind_is_not_called_damaged(samples, tmp_path):
    contents = {
        "names 'transformers.*BertForSequence": (samples / "whole_model.bin").read_bytes(),
        "something other than tensors": zipped({"data.pkl": pickle.dumps({"epoch": 3}, 2)}),
        "is not a file of torch.save": pickle.dumps([1, 2], 2),
        "is a zip archive, but not": zipped({"notes.txt": b""}),
    }
    for message, content in contents.items():
        with pytest.raises(InputError, match=f"{NAME} .*{message}") as raised:
            read(tmp_path, content)
        assert "damaged" not in str(raised.value).removeprefix(str(tmp_path))


@pytest.mark.parametrize("name", ["zipped", "legacy"])
@pytest.mark.parametrize("kept", [0, 10, 700, -1])
def test_a_truncated_file_is_named(samples, tmp_path, name, kept):
    with pytest.raises(InputError, match=f"{NAME} is truncated"):
        read(tmp_path, (samples / name / NAME).read_bytes()[:kept])


def test_a_missing_shard_is_named(samples, tmp_path):
    folder = shutil.copytree(samples / "sharded", tmp_path / "copy")
    (folder / "pytorch_model-00002-of-00002.bin").unlink()
    with pytest.raises(InputError, match="lists the shard pytorch_model-00002"):
        read_checkpoint(folder)


def test_a_view_follows_its_offset_and_strides(tmp_path):
    tensors = read(tmp_path, one_tensor(offset=1, shape=(2, 2), strides=(1, 3)))
    assert tensors["x"].tolist() == [[1, 4], [2, 5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 2**40}, "its tensors take 4,398,046,511,104 bytes"),
        ({"size": 7}, "buffer is smaller"),
        ({"offset": 1}, "beyond its storage"),
        ({"strides": (4, 1)}, "beyond its storage"),
        ({"shape": (2**20, 2**20), "strides": (0, 0)}, "beyond its storage"),
        ({"strides": (-3, 1)}, "impossible"),
        ({"offset": -1}, "impossible"),
    ],
)
def test_sizes_and_strides_stay_inside_the_file(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, one_tensor(**change))


@pytest.mark.parametrize("part", ["legacy", "zip", "pickle"])
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 2**16), st.integers(0, 4), st.binary(max_size=6)),
        min_size=1,
        max_size=4,
    )
)
def test_a_mangled_file_gives_tensors_or_a_message_in_little_memory(samples, part, edits):
    members = members_of(samples / "dense.bin")
    whole = samples / ("dense.bin" if part == "zip" else f"legacy/{NAME}")
    content = bytearray(members["data.pkl"] if part == "pickle" else whole.read_bytes())
    for place, length, new in edits:
        start = place % len(content)
        content[start : start + length] = new
    content = zipped(members | {"data.pkl": content}) if part == "pickle" else content
    tracemalloc.start()
    try:
        tensors = read(samples, content)
        assert all(len(tensor.tobytes()) <= len(content) for tensor in tensors.values())
    except InputError as error:
        assert NAME in str(error)  # noqa: PT017
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 2**23
