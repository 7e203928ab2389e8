"""ONNX Runtime, OpenVINO and PyTorch as servers on the CPU, each at its best settings.

The precision "float" is bfloat16 where the runtime and the processor have it, and else float32.
"""

import itertools
import os

import numpy as np
import torch
import transformers

from benchmarks import workloads

THREADS = len(os.sched_getaffinity(0))
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
BATCH_TOKENS = 1024  # Enough for the matrix products' full speed.


class _WithPlainMask(torch.nn.Module):
    """Spells the mask as ONNX Runtime's optimizer expects it, or attention would not be fused."""

    def __init__(self, model, kind):
        super().__init__()
        self.network = kind.from_pretrained(model, attn_implementation="eager")

    def forward(self, input_ids, attention_mask, token_type_ids):
        rows, length = input_ids.shape
        hidden = 1.0 - attention_mask.unsqueeze(1).unsqueeze(2).expand(rows, 1, length, -1).float()
        added = torch.where(hidden.bool(), -10000.0, hidden)
        has_segments = hasattr(self.network.config, "type_vocab_size")  # DistilBERT has none.
        return self.network(input_ids, added, *[token_type_ids] * has_segments)[0]


def _onnx(model, folder, precision, kind=transformers.AutoModelForSequenceClassification):
    """Exports once, fuses with ONNX Runtime's transformer optimizer, and quantises by channel."""
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    plain, fused, int8 = (f"{folder}/{name}.onnx" for name in ("plain", "float", "int8"))
    if not os.path.exists(fused):
        network = _WithPlainMask(model, kind).eval()
        config = network.network.config
        example = tuple(torch.tensor([[1, 1, 1], [1, 1, 0]]) for _ in INPUTS)
        axes = {name: {0: "batch", 1: "length"} for name in INPUTS}
        torch.onnx.export(
            network, example, plain, input_names=INPUTS, dynamic_axes=axes, dynamo=False
        )
        optimized = optimizer.optimize_model(
            plain, "bert", config.num_attention_heads, config.hidden_size
        )
        if not optimized.get_fused_operator_statistics()["Attention"]:
            raise RuntimeError("ONNX Runtime fused no attention, so it would run below its best.")
        optimized.save_model_to_file(fused)
    if precision == "int8" and not os.path.exists(int8):
        extra = {"DefaultTensorType": 1}  # float32, for the fused operators' outputs.
        # Without VNNI, 8-bit weights saturate the processor's 16-bit sums.
        narrow = not torch.cpu._is_vnni_supported()
        quantization.quantize_dynamic(
            fused, int8, per_channel=True, reduce_range=narrow, extra_options=extra
        )
    return f"{folder}/{precision}.onnx"


def _session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    names = [x.name for x in session.get_inputs()]
    return lambda inputs: session.run(None, {name: inputs[name] for name in names})[0]


def _onnxruntime(model, folder, precision, calibration):
    return _session(_onnx(model, folder, precision))


def _openvino(model, folder, precision, calibration):
    """OpenVINO computes in bfloat16 by itself where the processor has it."""
    import nncf
    import openvino

    path = f"{folder}/int8.xml" if precision == "int8" else _onnx(model, folder, "plain")
    if not os.path.exists(path):
        network = openvino.convert_model(_onnx(model, folder, "plain"))
        samples = nncf.Dataset(list(itertools.islice(calibration, 128)))
        preset = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": 128}
        openvino.save_model(nncf.quantize(network, samples, **preset), path)
    compiled = openvino.compile_model(path, "CPU")
    return lambda inputs: compiled(inputs)[0]


def _pytorch(model, folder, precision, calibration):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    if precision == "int8":
        schemes = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        network = torch.ao.quantization.quantize_dynamic(network, schemes)
    elif torch.cpu._is_avx512_bf16_supported():
        network = network.bfloat16()

    @torch.inference_mode()
    def run(inputs):
        return (
            network(**{key: torch.from_numpy(x) for key, x in inputs.items()})
            .logits.float()
            .numpy()
        )

    return run


def _batching(model, length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.enable_truncation(length)
    tokenizer.no_padding()

    def batches(texts, pairs=None):
        """Yields batches of like lengths, each with its rows' places."""
        encoded = tokenizer.encode_batch_fast(
            list(zip(texts, pairs, strict=True)) if pairs else texts
        )
        order = sorted(range(len(encoded)), key=lambda row: -len(encoded[row]))
        while order:
            longest = len(encoded[order[0]])
            rows, order = order[: BATCH_TOKENS // longest], order[BATCH_TOKENS // longest :]
            padded = np.zeros((len(INPUTS), len(rows), longest), np.int64)
            for index, one in enumerate(encoded[row] for row in rows):
                padded[:, index, : len(one)] = one.ids, one.attention_mask, one.type_ids
            yield rows, dict(zip(INPUTS, padded, strict=True))

    return batches


def embed(tick, model, folder, length, **work):
    """ONNX Runtime in float32, for a model whose vector is its tokens' mean at length 1."""
    run = _session(_onnx(model, folder, "float", transformers.AutoModel))
    batches = _batching(model, length)

    def encode(texts):
        vectors = {}
        for rows, inputs in batches(texts):
            sums = (inputs["attention_mask"][:, None].astype(np.float32) @ run(inputs))[:, 0]
            vectors.update(zip(rows, sums / np.linalg.norm(sums, axis=1)[:, None], strict=True))
        return np.stack([vectors[row] for row in range(len(texts))])

    workloads.embed(tick, encode, **work)


def serve(tick, model, runtime, precision, folder, **work):
    batches = _batching(model, 128)
    samples = workloads.training_batches(work["task"], work["data_dir"], 1)
    calibration = (next(batches(texts, pairs))[1] for texts, pairs, _ in samples)
    runtimes = {"ONNX Runtime": _onnxruntime, "OpenVINO": _openvino, "PyTorch": _pytorch}
    run = runtimes[runtime](model, folder, precision, calibration)

    def classify(texts, pairs):
        labels = np.zeros(len(texts), int)
        for rows, inputs in batches(texts, pairs):
            labels[rows] = run(inputs).argmax(axis=-1)
        return labels

    workloads.serve(tick, classify, **work)
