"""Checks and times the programs of `benchmarks.stablehlo.store` beside transformers.

    python -m benchmarks.stablehlo.run out/stablehlo --output=figures.jsonl

It needs JAX, whose client compiles and runs our programs, PyTorch and transformers. It imports
neither TensorFlow nor keras_bert. Each contender has a process of its own. All compile at once,
and then take turns. A work's figures are printed and appended to --output as soon as it ends. Both
sides get the same batches ready-made, and train in the stored precision with float32 weights,
clipping and AdamW.
"""

import argparse
import json
import os
import select
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import worker

# The last two are transformers under torch.compile, without and with CUDA graphs.
CONTENDERS = ("ours", "transformers", "torch.compile", "cuda_graphs")
# The largest relative difference from TensorFlow's results that rounding explains.
BOUNDS = {"float32": 1e-3, "bfloat16": 0.05}


def initial_value(shape, dtype, fill=None, seed=None):
    """Both sides make the weights from this, as BERT-base's would be too large to carry along."""
    if seed is None:
        return np.full(shape, fill, dtype)
    return 0.02 * np.random.default_rng(seed).standard_normal(shape, dtype)


class Work:
    def __init__(self, folder):
        self.folder, self.facts = folder, json.loads((folder / "work.json").read_text())
        self.steps, self._arrays = self.facts["steps"], dict(np.load(folder / "arrays.npz"))

    def arrays(self, *place):
        prefix = "".join(f"{part}/" for part in place)
        return {k.removeprefix(prefix): x for k, x in self._arrays.items() if k.startswith(prefix)}


def our_round(work):
    """Raises unless the first steps give TensorFlow's results. Returns a function, and facts."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import jax.extend

    backend, programs = jax.extend.backend.get_backend(), work.facts["programs"]
    device = backend.devices()[0]
    compiled = {
        name: backend.compile_and_load((work.folder / f"{name}.mlir").read_text(), [device])
        for name in programs
    }
    starts = work.facts["variables"].items()
    with jax.enable_x64():  # The optimizer counts in int64.
        state = {name: jax.device_put(initial_value(**start), device) for name, start in starts}
    steps = [
        [(x, jax.device_put(work.arrays("call", number, i), device)) for i, x in enumerate(names)]
        for number, names in enumerate(work.steps)
    ]

    def step(calls):
        for name, inputs in calls:
            state.update(inputs)
            outputs = compiled[name].execute([state[x] for x in programs[name]["inputs"]])
            state.update(zip(programs[name]["outputs"], outputs, strict=True))
        return state["result"]

    errors = []
    for calls, expected in zip(steps, work.arrays("result").values(), strict=False):
        # A loss and a gradient's norm each have their own scale, and a batch's logits share one.
        scale = np.abs(expected) if expected.ndim == 1 else np.abs(expected).max()
        errors.append(np.max(np.abs(np.asarray(step(calls)) - expected) / scale))
    error, bound = float(np.max(errors)) if errors else None, BOUNDS[work.facts["precision"]]
    if error is not None and not error <= bound:
        raise SystemExit(f"The results are {error:.2g} off TensorFlow's, and the bound is {bound}.")

    def run():
        jax.block_until_ready([step(calls) for calls in steps])

    return run, {"device": device.device_kind, "error": error}


def peer_round(work, contender):
    import torch
    import transformers

    from benchmarks.peers.torch_recipe import DEVICE, adamw, update

    batches = [work.arrays("batch", number) for number in range(len(work.steps))]
    keys, is_masked = work.facts["config"], "mask_positions" in batches[0]
    trains, kind = "update" in work.facts["programs"], transformers.AutoModelForPreTraining
    if keys["model_type"] == "modernbert":  # Its head can skip unmasked tokens, as ours does.
        kind = transformers.AutoModelForMaskedLM
        keys |= {"sparse_prediction": True}
        keys |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    elif not is_masked:
        kind = transformers.AutoModelForSequenceClassification
        keys |= {"problem_type": "single_label_classification"}  # Or it would compile twice.
    model = kind.from_config(transformers.AutoConfig.for_model(**keys)).to(DEVICE).train(trains)
    optimizer, in_half = adamw(model, 1e-4), work.facts["precision"] == "bfloat16"
    if in_half and not trains:
        model.bfloat16()

    lengths = [int(batch["padding_mask"].sum(1).max()) for batch in batches]
    if is_masked or contender == "cuda_graphs":  # A graph has one shape.
        lengths = [8 * -(-max(lengths) // 8)] * len(batches)

    def tensors(batch, longest):
        found = {"input_ids": batch["token_ids"], "attention_mask": batch["padding_mask"]}
        found = {name: x[:, :longest] for name, x in found.items()}
        if is_masked:
            found["labels"] = np.full(found["input_ids"].shape, -100)
            np.put_along_axis(found["labels"], batch["mask_positions"], batch["masked_ids"], 1)
            if keys["model_type"] == "bert":
                found["next_sentence_label"] = batch["next_sentence_labels"]
        elif trains:
            found["labels"] = batch["labels"]
        return {name: torch.tensor(x).long().to(DEVICE) for name, x in found.items()}

    batches, forward = list(map(tensors, batches, lengths)), model
    if contender != "transformers":
        graphs = "reduce-overhead" if contender == "cuda_graphs" else None
        forward = torch.compile(model, dynamic=len(set(lengths)) > 1, mode=graphs)

    def run():
        for batch in batches:
            mode = torch.autocast(DEVICE, torch.bfloat16, in_half) if trains else torch.no_grad()
            torch.compiler.cudagraph_mark_step_begin()
            with mode:
                result = forward(**batch)[0]
            if trains:
                update(model, optimizer, result)
        result.sum().item()  # Waits for the device.

    return run, {"device": torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu"}


def contend(tick, folder, contender):
    work = Work(Path(folder))
    run, facts = our_round(work) if contender == "ours" else peer_round(work, contender)
    run()  # With the first round, this warms up.
    while True:
        run()
        tick(len(work.steps), **facts)


def measure(processes, starts, rounds):
    """Lets one work's contenders take turns, and yields each one's name and figures."""
    times = {name: [] for name in processes if "failed" not in starts[name]}
    for _ in range(rounds):
        for name, each in times.items():
            print(file=processes[name].stdin, flush=True)
            record = json.loads(processes[name].stdout.readline())
            each.append(round(1000 * record["seconds"] / record["count"], 3))
    for name, start in starts.items():
        facts = {key: start[key] for key in ("device", "error", "failed") if key in start}
        if each := times.get(name):
            facts |= {"ms_a_step": statistics.median(each), "rounds": each}
            facts |= {"start_seconds": round(start["seconds"], 1)}
        yield name, facts


def first_round(process, deadline):
    if not select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
        process.kill()
        return {"failed": "out of time"}
    return json.loads(process.stdout.readline() or '{"failed": "see standard error"}')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, help="A file to which each figure is appended.")
    parser.add_argument("--seconds", type=int, default=420, help="The limit on compiling.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--works", nargs="+", help="The default is all in the folder.")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    flags = parser.parse_args()
    works = flags.works or sorted(x.parent.name for x in flags.folder.glob("*/work.json"))
    if not works:
        parser.error(f"{flags.folder} holds no work. Run benchmarks.stablehlo.store first.")
    deadline, failures = time.monotonic() + flags.seconds, 0

    def started(work, contender):
        keywords = {"folder": str(flags.folder / work), "contender": contender}
        return worker.start(
            worker.Contender([sys.executable], f"{__spec__.name}.contend", keywords)
        )

    processes = {work: {name: started(work, name) for name in flags.contenders} for work in works}
    starts = {
        work: {name: first_round(process, deadline) for name, process in own.items()}
        for work, own in processes.items()
    }
    for work, own in processes.items():
        for name, figures in measure(own, starts[work], flags.rounds):
            failures += "failed" in figures
            print(line := json.dumps({"work": work, "contender": name} | figures), flush=True)
            if flags.output:
                with flags.output.open("a") as file:
                    print(line, file=file)
            own[name].communicate()  # A contender ends when its input does.
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
