# STUB
from .training import EmbedderOptions, RerankerOptions, SearchOptions  # noqa: F401
