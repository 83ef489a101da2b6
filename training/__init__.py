"""Data, the loss and the loop."""
