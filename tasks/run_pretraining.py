"""`keras-bert run_pretraining`, under the name of Google's script."""

import sys

from keras_bert.__main__ import COMMANDS

if __name__ == "__main__":
    sys.exit(COMMANDS["run_pretraining"]())
