"""Our repairs to Keras, each with its reason. Nothing here is particular to BERT."""
