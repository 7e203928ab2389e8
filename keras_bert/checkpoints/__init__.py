"""Weight formats. Each reads into, and writes from, one `Checkpoint`."""
