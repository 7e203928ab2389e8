# STUB
from .inference import AttentionOptions, FeatureOptions, PredictOptions  # noqa: F401
