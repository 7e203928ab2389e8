"""Times us and the peers in turns, and writes a table and a chart. See docs/benchmarks.md."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub

from benchmarks import report
from benchmarks.worker import take_turns

OURS = [sys.executable]
PEERS = "benchmarks.peers"


def ensure(path, *command):
    """Runs one of our commands, unless an earlier benchmark left its result."""
    if not os.path.exists(path):
        subprocess.run([*OURS, "-m", *map(str, command)], check=True, stdout=sys.stderr)
    return str(path)


def export(model, path, *flags):
    return ensure(path, "keras_bert", "export", f"--model={model}", f"--output={path}", *flags)


def with_transformers(arguments, function, work):
    contenders = {
        "ours": (OURS, f"benchmarks.ours.{function}", work),
        "transformers": (arguments.peer, f"{PEERS}.speed.{function}", work),
    }
    if arguments.compile:
        contenders["transformers, compiled"] = (
            *contenders["transformers"][:2],
            work | {"compiled": True},
        )
    return contenders


def fine_tuning(arguments):
    for task in arguments.tasks:
        work = {
            "task": task,
            "data_dir": arguments.data_dir,
            "batch_size": 32,
            "steps": arguments.steps,
        }
        contenders = with_transformers(arguments, "fine_tune", work | {"model": arguments.model})
        if arguments.keras_hub:
            work["preset"] = export(
                arguments.model, arguments.work_dir / "preset", "--format=keras_hub"
            )
            for name, by_batch in (("KerasHub", False), ("KerasHub, padded by batch", True)):
                contenders[name] = (
                    OURS,
                    f"{PEERS}.keras_hub_speed.fine_tune",
                    work | {"by_batch": by_batch},
                )
        yield f"fine-tuning {task}, examples/s", contenders


def pretraining(arguments):
    corpus, path = (
        f"{arguments.data_dir}/wikitext-2/wiki.train.tokens",
        arguments.work_dir / "batches.npz",
    )
    files = [
        f"--input_file={corpus}",
        f"--eval_file={corpus}",
        f"--vocab_file={arguments.model}/vocab.txt",
    ]
    sizes = [
        "--max_seq_length=128",
        "--max_predictions_per_seq=20",
        "--num_train_steps=50",
        "--max_eval_steps=0",
    ]
    batches = ensure(path, "benchmarks.pretraining_batches", *files, *sizes, f"--output={path}")
    work = {
        "model": arguments.model,
        "corpus": corpus,
        "batches": batches,
        "steps": arguments.steps,
    }
    yield (
        "pre-training, real tokens/s",
        with_transformers(
            arguments, "pretrain", work | {"batch_size": arguments.pretraining_batch_size}
        ),
    )


def serving(arguments):
    folder, task = arguments.work_dir, arguments.serving_task
    model = arguments.classifier or folder / "classifier"
    data = [f"--task_name={task}", f"--data_dir={arguments.data_dir}/glue", "--do_train"]
    recipe = [
        f"--init_checkpoint={arguments.model}",
        "--num_train_steps=200",
        f"--output_dir={model}",
    ]
    ensure(f"{model}/config.json", "keras_bert", "run_classifier", *data, *recipe)
    int8, saved_model = (
        export(model, folder / "int8.tflite", "--quantize=int8"),
        export(model, folder / "saved_model"),
    )
    precisions = ("int8", "float32")
    everyone = [
        (runtime, x) for runtime in ("ONNX Runtime", "OpenVINO", "PyTorch") for x in precisions
    ]
    # Where a peer's int8 keeps its accuracy, its slower precisions need not be timed.
    chosen = [(runtime, x) for runtime, x in everyone if x in arguments.peer_precisions]
    for title, ours, peers, count, one_by_one in (
        ("int8 TFLite, one at a time", int8, chosen, arguments.requests, True),
        (f"int8 TFLite, a file of {arguments.texts}", int8, chosen, arguments.texts, False),
        (
            f"SavedModel, a file of {arguments.texts}",
            saved_model,
            everyone[1:2],
            arguments.texts,
            False,
        ),
    ):
        work = {
            "task": task,
            "data_dir": arguments.data_dir,
            "count": count,
            "one_by_one": one_by_one,
        }
        contenders = {"ours": (OURS, "benchmarks.ours.serve", work | {"model": ours})}
        for runtime, precision in peers:
            own = {
                "model": str(model),
                "runtime": runtime,
                "precision": precision,
                "folder": str(folder),
            }
            contenders[f"{runtime} {precision}"] = (
                arguments.peer,
                f"{PEERS}.speed.serve",
                work | own,
            )
        yield f"{title}, {task} texts/s", contenders


def main():
    parts = {part.__name__: part for part in (fine_tuning, pretraining, serving)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--peer_python", required=True)
    parser.add_argument("--work_dir", type=Path, default="out/benchmark")
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--parts", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3, help="Training steps in a round.")
    parser.add_argument("--tasks", nargs="+", default=["SST-2", "STS-B", "MRPC"])
    parser.add_argument("--keras_hub", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--pretraining_batch_size", type=int, default=32)
    parser.add_argument("--classifier", help="A model fine-tuned on --serving_task.")
    parser.add_argument("--serving_task", default="SST-2")
    parser.add_argument("--peer_precisions", nargs="+", default=["int8", "float32"])
    parser.add_argument("--requests", type=int, default=400)
    parser.add_argument("--texts", type=int, default=5000)
    arguments = parser.parse_args()
    if not os.path.isdir(arguments.model):
        patterns = ["*.json", "vocab.txt", "model.safetensors"]
        arguments.model = huggingface_hub.snapshot_download(
            arguments.model, allow_patterns=patterns
        )
    # Without a network, so that no peer sends usage reports.
    arguments.peer = [
        *(["unshare", "-rn"] if shutil.which("unshare") else []),
        arguments.peer_python,
    ]

    arguments.work_dir.mkdir(parents=True, exist_ok=True)
    path = arguments.work_dir / "records.json"
    records = json.loads(path.read_text()) if path.exists() else {}
    for part in arguments.parts:
        for title, contenders in parts[part](arguments):
            records[title] = take_turns(contenders, arguments.rounds)
            path.write_text(json.dumps(records))
    print(report.table(records))
    report.chart(records, arguments.work_dir / "speed.png")


if __name__ == "__main__":
    main()
