"""PyTorch definitions, the registry and the shipped weights."""
