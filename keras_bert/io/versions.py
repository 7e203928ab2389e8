# STUB
from keras_bert.errors import NewerFormatError, check_version  # noqa: F401
