# STUB
from .training import AutomaticOptions, DistillOptions, TrainOptions  # noqa: F401
