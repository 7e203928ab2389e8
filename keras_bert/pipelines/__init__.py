"""Text in, answer out: a pipeline for each task, and the engines that run their models."""
