"""The encoder, and the encoder with each head."""
