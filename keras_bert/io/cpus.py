"""The CPU's instruction sets, which decide the fastest kernels."""

import functools
import pathlib


@functools.cache
def cpu_has(flag: str) -> bool:
    """`flag` is Linux's name for an instruction set. Other systems count as having none."""
    features = pathlib.Path("/proc/cpuinfo")
    return features.exists() and flag in features.read_text().split()
