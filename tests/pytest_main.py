"""Bazel's way into pytest."""

import sys

import pytest

if __name__ == "__main__":
    status = pytest.main(sys.argv[1:])
    # A file may hold marked tests alone, which are left out by default.
    sys.exit(0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status)
