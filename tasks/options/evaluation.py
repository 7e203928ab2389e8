# STUB
from .inference import EvaluateOptions  # noqa: F401
