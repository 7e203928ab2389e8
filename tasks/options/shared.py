# STUB
from .training import FineTuningOptions, ModelOptions, TrainerOptions  # noqa: F401
