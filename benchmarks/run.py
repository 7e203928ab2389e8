"""Times us and the peers in turns, and writes a table and a chart. See docs/benchmarks.md."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub

from benchmarks import report, workloads
from benchmarks.worker import Contender, count_cpu_time, hold_to_avx2, take_turns
from keras_bert.io.cpus import cpu_has

RUNTIMES = ("ONNX Runtime", "OpenVINO", "PyTorch")


def ours(function, **work):
    return Contender([sys.executable], f"benchmarks.{function}", work)


def peer(arguments, function, **work):
    """Peers run without a network, so that none sends usage reports."""
    offline = ["unshare", "-rn"] if shutil.which("unshare") else []
    return Contender([*offline, arguments.peer_python], f"benchmarks.peers.{function}", work)


def local(model, patterns=("*.json", "vocab.txt", "merges.txt", "model.safetensors")):
    if os.path.isdir(model):
        return model
    return huggingface_hub.snapshot_download(model, allow_patterns=list(patterns))


def made(path, *command, **flags):
    """Runs one of our commands, unless an earlier benchmark left its result."""
    if not os.path.exists(path):
        arguments = [f"--{name}={value}" for name, value in flags.items()]
        subprocess.run([sys.executable, "-m", *command, *arguments], check=True, stdout=sys.stderr)
    return str(path)


def exported(model, path, **flags):
    return made(path, "keras_bert", "export", model=model, output=path, **flags)


def beside_transformers(arguments, function, **work):
    work |= {"model": arguments.model, "steps": arguments.steps, "batch_size": arguments.batch_size}
    contenders = {
        "ours": ours(f"ours.{function}", **work),
        "transformers": peer(arguments, f"training.{function}", **work),
    }
    if arguments.compile:
        compiled = peer(arguments, f"training.{function}", **work, compiled=True)
        contenders["transformers, compiled"] = compiled
    return contenders


# Each part yields a title and its contenders.


def fine_tuning(arguments):
    for task in arguments.tasks:
        work = {"task": task, "data_dir": arguments.data_dir}
        yield f"fine-tuning {task}, examples/s", beside_transformers(arguments, "fine_tune", **work)


def keras_hub(arguments):
    """A part of its own, as all contenders at once would need over 24 GB."""
    preset = exported(arguments.model, arguments.work_dir / "preset", format="keras_hub")
    for task in arguments.tasks:
        work = {"task": task, "data_dir": arguments.data_dir}
        work |= {"steps": arguments.steps, "batch_size": arguments.batch_size}
        contenders = {"ours": ours("ours.fine_tune", model=arguments.model, **work)}
        for name, by_batch in (("KerasHub", False), ("KerasHub, padded by batch", True)):
            own = {"preset": preset, "by_batch": by_batch}
            contenders[name] = ours("peers.keras_hub_training.fine_tune", **work, **own)
        yield f"fine-tuning {task}, examples/s", contenders


def pretraining(arguments):
    corpus = f"{arguments.data_dir}/wikitext-2/wiki.train.tokens"
    path = arguments.work_dir / "batches.npz"
    batches = made(
        path,
        "benchmarks.pretraining_batches",
        input_file=corpus,
        eval_file=corpus,
        vocab_file=f"{arguments.model}/vocab.txt",
        max_seq_length=128,
        max_predictions_per_seq=20,
        num_train_steps=50,
        max_eval_steps=1,
        output=path,
    )
    contenders = beside_transformers(arguments, "pretrain", corpus=corpus, batches=batches)
    yield "pre-training, real tokens/s", contenders


def _scifact(arguments):
    model = local("sentence-transformers/all-MiniLM-L6-v2")
    return {"model": model, "data_dir": f"{arguments.data_dir}/scifact"}


def search(arguments):
    work = _scifact(arguments)
    training = work | {"steps": arguments.steps, "batch_size": arguments.batch_size}
    contenders = {"ours": ours("ours.train_embedder", **training)}
    for compiled in (False, True)[: 1 + arguments.compile]:
        name = "sentence-transformers" + compiled * ", compiled"
        contenders[name] = peer(arguments, "embedder.train", **training, compiled=compiled)
    yield "training an embedder, pairs/s", contenders


def embedding(arguments):
    work, folder = _scifact(arguments) | {"size": arguments.documents}, arguments.work_dir / "onnx"
    folder.mkdir(exist_ok=True)
    contenders = {
        "ours": ours("ours.embed", **work, is_long_job=not arguments.short_jobs),
        "ONNX Runtime": peer(arguments, "serving.embed", **work, folder=str(folder), length=256),
    }
    for size in (4, 32):
        name = f"sentence-transformers, batch {size}"
        contenders[name] = peer(arguments, "embedder.embed", **work, batch_size=size)
    yield "embedding in float32, documents/s", contenders


def _classifier(arguments):
    model = arguments.classifier or str(arguments.work_dir / "classifier")
    made(
        f"{model}/config.json",
        "keras_bert",
        "run_classifier",
        task_name=arguments.serving_task,
        data_dir=f"{arguments.data_dir}/glue",
        init_checkpoint=arguments.model,
        num_train_steps=500,
        learning_rate=3e-5,
        output_dir=model,
    )
    return model


def _serving(arguments, export, flags, peers, texts=None):
    folder, model = arguments.work_dir, _classifier(arguments)
    work = {"task": arguments.serving_task, "data_dir": arguments.data_dir}
    work |= {"texts": texts, "rounds": arguments.rounds}
    path = exported(model, folder / export, **flags) if export else model
    contenders = {}
    for runtime, precision in peers:
        own = {"model": model, "runtime": runtime, "precision": precision, "folder": str(folder)}
        contenders[f"{runtime} {precision}"] = peer(arguments, "serving.serve", **work, **own)
    if not all((folder / f"{precision}.onnx").exists() for _, precision in peers):
        take_turns(contenders, 0)  # Peers convert the model now, or it would count in their memory.
    work["is_long_job"] = not (export or arguments.short_jobs)
    return {"ours": ours("ours.serve", model=model, export=path, **work)} | contenders


def _quantized(arguments, texts=None):
    peers = [(runtime, x) for x in arguments.peer_precisions for runtime in arguments.runtimes]
    flags = {"quantize": arguments.quantize}
    if arguments.quantize == "int4":
        flags["calibration_file"] = f"{arguments.data_dir}/glue/{arguments.serving_task}/train.tsv"
    return _serving(arguments, f"{arguments.quantize}.tflite", flags, peers, texts)


def requests(arguments):
    yield f"{arguments.quantize} TFLite, one at a time, texts/s", _quantized(arguments)


def student(arguments):
    """Our int8 student beside ONNX Runtime's int8 teacher, and beside its int8 student."""
    folder, teacher = arguments.work_dir, _classifier(arguments)
    texts = f"{arguments.data_dir}/glue/{arguments.serving_task}/train.tsv"
    model = arguments.student or str(folder / "student")
    made(
        f"{model}/config.json",
        "keras_bert",
        "distill",
        teacher=teacher,
        train_file=texts,
        output_dir=model,
    )
    path = exported(model, folder / "student.tflite", quantize="int8", trim_vocabulary_to=texts)
    work = {"task": arguments.serving_task, "data_dir": arguments.data_dir}
    work |= {"texts": None, "rounds": arguments.rounds}
    contenders = {"ours": ours("ours.serve", model=model, export=path, **work)}
    for name, source, place in (("teacher", teacher, folder), ("student", model, folder / "small")):
        place.mkdir(exist_ok=True)
        own = {
            "model": source,
            "runtime": "ONNX Runtime",
            "precision": "int8",
            "folder": str(place),
        }
        contenders[f"ONNX Runtime int8, {name}"] = peer(arguments, "serving.serve", **work, **own)
    yield "int8 student, one at a time, texts/s", contenders


def int8_file(arguments):
    title = f"{arguments.quantize} TFLite, {arguments.texts:,} at once, texts/s"
    yield title, _quantized(arguments, arguments.texts)


def float_file(arguments):
    contenders = _serving(arguments, None, {}, [("ONNX Runtime", "float")], arguments.texts)
    yield f"model folder, {arguments.texts:,} at once, texts/s", contenders


def saved_model_file(arguments):
    peers = [("ONNX Runtime", "float")]
    contenders = _serving(arguments, "saved_model", {}, peers, arguments.texts)
    yield f"SavedModel, {arguments.texts:,} at once, texts/s", contenders
    if cpu_has("avx512_bf16") and not arguments.avx2:
        contenders = _serving(
            arguments, "bfloat16", {"quantize": "bfloat16"}, peers, arguments.texts
        )
        yield f"bfloat16 SavedModel, {arguments.texts:,} at once, texts/s", contenders


def tokenizing(arguments):
    """Our environment has the newest `tokenizers`, and the peers' the one `transformers` takes."""
    for language, (name, model) in workloads.LANGUAGES.items():
        work = {"model": local(model, ["*.json", "vocab.txt"])}
        work |= {"path": f"{arguments.data_dir}/{name}"}
        contenders = {
            "ours": ours("ours.tokenize", **work),
            "tokenizers": ours("peers.tokenizing.tokenize", **work),
            "transformers' tokenizers": peer(arguments, "tokenizing.tokenize", **work),
        }
        yield f"tokenizing {language}, MB/s", contenders


PARTS = {
    part.__name__: part
    for part in (
        fine_tuning,
        keras_hub,
        pretraining,
        search,
        embedding,
        requests,
        student,
        int8_file,
        float_file,
        saved_model_file,
        tokenizing,
    )
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--peer_python", required=True)
    parser.add_argument("--work_dir", type=Path, default="out/benchmark")
    parser.add_argument("--model", type=local, default="google-bert/bert-base-uncased")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=2, help="Training steps in a round.")
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--tasks", nargs="+", default=["SST-2", "STS-B", "MRPC"])
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--serving_task", default="SST-2")
    parser.add_argument("--classifier", help="A model that is fine-tuned on --serving_task.")
    parser.add_argument("--student", help="A model that is distilled from --classifier.")
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument("--peer_precisions", nargs="+", default=["int8", "float"])
    parser.add_argument("--quantize", choices=["int8", "int4"], default="int8", help="Our side's.")
    parser.add_argument("--texts", type=int, default=5000)
    parser.add_argument("--short_jobs", action="store_true", help="Before a move to LiteRT.")
    parser.add_argument("--documents", type=int, default=256, help="Embedded in a round.")
    parser.add_argument(
        "--cpu_time", action="store_true", help="For a busy machine: count CPU time, on one core."
    )
    parser.add_argument("--avx2", action="store_true", help="Hides AVX-512 and VNNI from all.")
    return parser.parse_args()


def measure_peak(path):
    """Returns the speed of the fastest matrix product so far, as the machine's load drifts."""
    speeds = report.speeds(take_turns({"peak": ours("ours.multiply")}, 10)["peak"])
    peak = max(*speeds, float(path.read_text()) if path.exists() else 0)
    path.write_text(str(peak))
    return peak


def main():
    arguments = parse_arguments()
    if arguments.cpu_time:
        count_cpu_time()
    if arguments.avx2:
        arguments.work_dir /= "avx2"  # The peer quantises otherwise, and the figures stay apart.
    arguments.work_dir.mkdir(parents=True, exist_ok=True)
    if arguments.avx2:
        hold_to_avx2(arguments.work_dir)
    path = arguments.work_dir / "records.json"  # Parts add up over several calls.
    records = json.loads(path.read_text()) if path.exists() else {}
    for part in arguments.parts:
        for title, contenders in PARTS[part](arguments):
            turns = take_turns(contenders, arguments.rounds)
            own = turns.pop("ours")
            records.setdefault(title, {}).update({name: [own, x] for name, x in turns.items()})
            path.write_text(json.dumps(records))
    print(report.table(records, measure_peak(arguments.work_dir / "peak.txt")))
    report.chart(records, arguments.work_dir / "speed.png")


if __name__ == "__main__":
    main()
