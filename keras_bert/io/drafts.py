# STUB
from keras_bert.io.atomic import is_stream, reporting_full_disk  # noqa: F401
