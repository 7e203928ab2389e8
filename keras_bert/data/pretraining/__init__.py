"""From a corpus to masked batches. `stream.py` is the place to start reading."""
