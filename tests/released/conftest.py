import tarfile
from pathlib import Path

import pytest


def unpacked(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with tarfile.open(Path(__file__).parent / name) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return unpacked("1.0/samples.tar.xz", tmp_path_factory)


@pytest.fixture(scope="session")
def version_2(tmp_path_factory):
    return unpacked("1.1/version_2.tar.xz", tmp_path_factory)


@pytest.fixture(scope="session")
def runs_1_1(tmp_path_factory):
    return unpacked("1.1/runs.tar.xz", tmp_path_factory)


@pytest.fixture(scope="session")
def version_3(tmp_path_factory):
    return unpacked("1.2/version_3.tar.xz", tmp_path_factory)


@pytest.fixture(scope="session")
def trained_1_2(tmp_path_factory):
    return unpacked("1.2/trained.tar.xz", tmp_path_factory)


@pytest.fixture(params=["samples", "version_2"])
def interface(request):
    """A folder with a release's `signatures.txt` and `commands.json`."""
    return request.getfixturevalue(request.param)
