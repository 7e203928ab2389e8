"""One training loop, on tf.distribute, for every task."""
