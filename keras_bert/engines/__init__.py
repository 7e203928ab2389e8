"""What runs a model at inference time, and the batching around it."""
