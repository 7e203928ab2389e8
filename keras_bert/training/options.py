"""The options of the training loop."""

import dataclasses
from collections.abc import Callable
from typing import Literal, TypedDict

from keras_bert.cli.options import Options, OutputPath, option, required
from keras_bert.errors import InputError

Precision = Literal["auto", "float32", "bfloat16", "float16"]


class Event(TypedDict):
    """What a callback gets, as a plain dict."""

    event: str  # "step" or "evaluation".
    step: int
    metrics: dict[str, float]


Callback = Callable[[Event], object]


@dataclasses.dataclass(frozen=True, kw_only=True)
class CallbackOptions(Options):
    callback: Callback | None = option(
        None,
        "A function to call with each logged step and each evaluation, as a dict with the keys "
        "event, step and metrics.",
        is_flag=False,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    distribution_strategy: Literal["auto", "one_device", "mirrored", "multi_worker", "tpu"] = (
        option("auto", "Where to run. auto follows the TPU flags, TF_CONFIG and the GPUs found.")
    )
    precision: Precision = option(
        "auto",
        "The compute type of mixed precision; weights stay float32. auto follows the hardware.",
    )
    use_xla: bool | None = option(None, "Compile with XLA. The default is on for GPU and TPU.")
    deterministic: bool = option(
        False, "Use a GPU's slower kernels that give the same weights every time."
    )
    worker_timeout: int = option(300, "Seconds to wait for a silent worker, then stop.", low=1)
    use_tpu: bool = option(False, "Run on a TPU.")
    tpu_name: str | None = option(None, "The TPU's name or address; 'local' on a TPU VM.")
    tpu_zone: str | None = option(None, "The TPU's zone.")
    gcp_project: str | None = option(None, "The TPU's project.")
    master: str | None = option(None, "The TPU's grpc:// address, in place of --tpu_name.")
    num_tpu_cores: int = option(8, "Accepted for Google's scripts; every core found is used.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoopOptions(DeviceOptions, CallbackOptions):
    output_dir: OutputPath = required("The folder for the model, its checkpoints and the results.")
    overwrite: bool = option(False, "Replace another run's model and results in --output_dir.")
    random_seed: int = option(12345, "Fixes new weights, data order, masks and dropout.", low=0)
    train_batch_size: int = option(32, "Examples in a step, over all devices.", low=1)
    learning_rate: float = option(5e-5, "The peak learning rate.", low=0)
    optimizer: Literal["adamw", "lamb", "muon", "google"] = option(
        "adamw",
        "lamb suits large batches, and muon training from scratch. "
        "google is AdamW with Google's schedule and no bias correction.",
    )
    weight_decay: float = option(0.01, "Weight decay, for all but biases and LayerNorm.", low=0)
    max_grad_norm: float = option(1.0, "Clip gradients to this global norm; 0 is off.", low=0)
    gradient_accumulation_steps: int = option(
        1, "Micro-batches that a step's batch is split into, to save memory.", low=1
    )
    recompute_activations: bool = option(
        False, "Gradient checkpointing: less memory, for a third more arithmetic."
    )
    iterations_per_loop: int = option(20, "Steps in one call to the device, under XLA.", low=1)
    save_checkpoints_steps: int = option(1000, "Steps between checkpoints.", low=1)
    keep_checkpoint_max: int = option(2, "How many of the newest checkpoints to keep.", low=1)
    eval_steps: int | None = option(
        None, "Evaluate this often during training, and keep the best model.", low=1
    )
    best_metric: str | None = option(
        None, "Which metric of --eval_steps picks the best model. The default is the task's."
    )
    early_stopping_patience: int | None = option(
        None, "Stop after this many evaluations in a row without a new best.", low=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eval_steps is None and (self.early_stopping_patience or self.best_metric):
            raise InputError("--early_stopping_patience and --best_metric need --eval_steps.")
