"""The PyTorch, ONNX Runtime and OpenVINO sides of the benchmark, each at its best settings."""

import itertools
import os

import numpy as np
import torch
import transformers

from benchmarks import workloads
from benchmarks.peers import pretraining_accuracy
from benchmarks.peers.torch_training import DEVICE, adamw, update

HAS_BFLOAT16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
THREADS = len(os.sched_getaffinity(0))
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def _train(tick, model, batches, steps, count, compiled):
    optimizer = adamw(model.to(DEVICE).train(), 5e-5)
    forward = torch.compile(model, dynamic=True) if compiled else model
    for size in itertools.chain([1], itertools.repeat(steps)):
        total = 0
        for batch in itertools.islice(batches, size):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=HAS_BFLOAT16):
                loss = forward(**{key: x.to(DEVICE) for key, x in batch.items()}).loss
            update(model, optimizer, loss)
            total += count(batch)
        loss.item()  # Waits for the device.
        tick(total)


def fine_tune(tick, model, task, data_dir, batch_size, steps, compiled=False):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    outputs = 1 if task == "STS-B" else 2
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        model, num_labels=outputs
    )
    batches = (
        {
            **tokenizer(
                texts, pairs, padding=True, truncation=True, max_length=128, return_tensors="pt"
            ),
            "labels": torch.tensor(labels),
        }
        for texts, pairs, labels in workloads.glue_batches(task, data_dir, batch_size)
    )
    _train(tick, network, batches, steps, lambda batch: batch_size, compiled)


def pretrain(tick, model, corpus, batches, batch_size, steps, compiled=False):
    """The batches come ready-made, which spares this side the masking."""
    stored = itertools.cycle(pretraining_accuracy.batches(np.load(batches), "train", batch_size))
    network = transformers.BertForPreTraining.from_pretrained(model)
    _train(tick, network, stored, steps, lambda batch: batch["attention_mask"].sum(), compiled)


def _onnx(model, folder, precision):
    """Exports once, fuses with ONNX Runtime's transformer optimizer, and quantises by channel."""
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    plain, fused, int8 = (f"{folder}/{name}.onnx" for name in ("plain", "float32", "int8"))
    if not os.path.exists(plain):
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            model, attn_implementation="eager"
        )
        example = tuple(torch.tensor([[1, 1, 1], [1, 1, 0]]) for _ in INPUTS)
        axes = {name: {0: "batch", 1: "length"} for name in INPUTS}
        torch.onnx.export(
            network, example, plain, input_names=INPUTS, dynamic_axes=axes, dynamo=False
        )
        optimized = optimizer.optimize_model(plain, "bert")
        print("Fused:", {op: n for op, n in optimized.get_fused_operator_statistics().items() if n})
        optimized.save_model_to_file(fused)
        extra = {"DefaultTensorType": 1}  # float32, for the fused operators' outputs.
        # Without VNNI, 8-bit weights saturate the processor's 16-bit sums.
        narrow = not torch.cpu._is_vnni_supported()
        quantization.quantize_dynamic(
            fused, int8, per_channel=True, reduce_range=narrow, extra_options=extra
        )
    return f"{folder}/{precision}.onnx"


def _onnxruntime(model, folder, precision, calibration):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(_onnx(model, folder, precision), options)
    return lambda inputs: session.run(None, inputs)[0]


def _openvino(model, folder, precision, calibration):
    """OpenVINO computes in bfloat16 by itself where the processor has it."""
    import nncf
    import openvino

    network, int8 = openvino.convert_model(_onnx(model, folder, "plain")), f"{folder}/int8.xml"
    if precision == "int8" and not os.path.exists(int8):
        preset = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(calibration)}
        openvino.save_model(nncf.quantize(network, nncf.Dataset(calibration), **preset), int8)
    compiled = openvino.compile_model(int8 if precision == "int8" else network, "CPU")
    return lambda inputs: compiled(inputs)[0]


def _pytorch(model, folder, precision, calibration):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    if precision == "int8":
        schemes = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        network = torch.ao.quantization.quantize_dynamic(network, schemes)
    elif HAS_BFLOAT16:
        network = network.bfloat16()

    @torch.inference_mode()
    def run(inputs):
        return (
            network(**{key: torch.from_numpy(x) for key, x in inputs.items()})
            .logits.float()
            .numpy()
        )

    return run


def serve(tick, model, runtime, precision, folder, **work):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)

    def batches(texts, pairs, size):
        """Yields batches of like lengths, each with its rows' places."""
        encoded = tokenizer(texts, pairs, truncation=True, max_length=128)
        order = np.argsort([len(ids) for ids in encoded["input_ids"]])
        for rows in np.split(order, range(size, len(order), size)):
            chosen = {key: [encoded[key][row] for row in rows] for key in INPUTS}
            yield rows, dict(tokenizer.pad(chosen, return_tensors="np"))

    texts, pairs, _ = next(workloads.glue_batches(work["task"], work["data_dir"], 64))
    calibration = [inputs for _, inputs in batches(texts, pairs, 1)]
    runtimes = {"ONNX Runtime": _onnxruntime, "OpenVINO": _openvino, "PyTorch": _pytorch}
    run = runtimes[runtime](model, folder, precision, calibration)

    def classify(texts, pairs):
        labels = np.zeros(len(texts), int)
        for rows, inputs in batches(texts, pairs, 16):
            labels[rows] = run(inputs).argmax(axis=-1)
        return labels

    workloads.serve(tick, classify, **work)
