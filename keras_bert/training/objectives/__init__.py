"""What a run trains, and with which loss. The loop knows nothing else about a model."""
