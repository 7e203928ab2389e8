"""The CPU's instruction sets, cores and memory, which decide the fastest way to compute."""

import functools
import os
import pathlib


@functools.cache
def cpu_has(flag: str) -> bool:
    """`flag` is Linux's name for an instruction set. Other systems count as having none."""
    features = pathlib.Path("/proc/cpuinfo")
    return features.exists() and flag in features.read_text().split()


def memory_limit() -> int:
    """Returns the bytes of a Linux machine, or those of the container if it has fewer."""
    groups = pathlib.Path("/sys/fs/cgroup")
    paths = groups / "memory.max", groups / "memory/memory.limit_in_bytes"
    limits = [path.read_text().strip() for path in paths if path.exists()]
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([whole, *(int(x) for x in limits if x.isdigit())])
