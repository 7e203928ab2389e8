"""Runs each contender in a process of its own, and lets them take turns.

A contender is a function of `tick` and keywords. It calls `tick(count)` after each round of work,
and sleeps in that call while the others run. The first round warms up.
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# No process takes a whole GPU for itself, and KerasHub gets oneDNN, as our commands do.
_ENVIRONMENT = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "TF_ENABLE_ONEDNN_OPTS": "1"}

# The frameworks import these wherever they find them, which costs seconds and memory. They are
# installed for the tests or for other peers, and no trainer needs them.
_HIDDEN_FROM_TRAINERS = ("jax", "matplotlib")
_HIDDEN_FROM_TRANSFORMERS = ("scipy", "sklearn")


class Contender(NamedTuple):
    python: list[str]
    function: str
    keywords: dict


def count_cpu_time():
    """From here on, contenders get one core, and other work's time on it is left out."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(BENCHMARK_CPU_TIME="1", OMP_NUM_THREADS="1")


def hold_to_avx2(folder):
    """From here on, contenders see a processor with no AVX-512 or VNNI. It needs a C compiler."""
    source, library = Path(__file__).with_name("avx2_only.c"), folder.resolve() / "avx2_only.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    os.environ.update(BENCHMARK_AVX2="1", LD_PRELOAD=str(library))


def start(contender):
    arguments = [contender.function, json.dumps(contender.keywords), str(time.time())]
    return subprocess.Popen(
        [*contender.python, "-m", "benchmarks.worker", *arguments],
        env=_ENVIRONMENT | os.environ,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turns(contenders, rounds):
    """From {name: contender} to {name: [a record for each round]}."""
    processes, records = {}, {name: [] for name in contenders}
    try:
        for _ in range(1 + rounds):
            for name, contender in contenders.items():
                if name in processes:
                    print(file=processes[name].stdin, flush=True)
                else:
                    processes[name] = start(contender)
                line = processes[name].stdout.readline()
                if not line:
                    raise SystemExit(f"{name} failed; its error is above.")
                records[name].append(json.loads(line))
                print(name, line.strip(), file=sys.stderr)
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
    return records


def main(function, keywords, started):
    replies, started = os.fdopen(os.dup(1), "w"), float(started)
    clock = time.time
    if "BENCHMARK_CPU_TIME" in os.environ:
        clock, started = time.process_time, 0.0
    os.dup2(2, 1)  # Whatever the contender prints stays out of the replies.

    def tick(count, **facts):
        nonlocal started
        record = {
            "seconds": clock() - started,
            "count": count,
            "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
            **facts,
        }
        print(json.dumps(record), file=replies, flush=True)
        if not sys.stdin.readline():
            os._exit(0)
        started = clock()

    module, _, name = function.rpartition(".")
    if name in ("fine_tune", "pretrain"):
        sys.modules.update(dict.fromkeys(_HIDDEN_FROM_TRAINERS))
    if module.endswith("peers.training"):
        sys.modules.update(dict.fromkeys(_HIDDEN_FROM_TRANSFORMERS))
    if module.endswith("ours") and "BENCHMARK_AVX2" in os.environ:  # We read /proc/cpuinfo.
        importlib.import_module("keras_bert.io.cpus").cpu_has = "avx2".__eq__
    getattr(importlib.import_module(module), name)(tick, **json.loads(keywords))


if __name__ == "__main__":
    main(*sys.argv[1:])
