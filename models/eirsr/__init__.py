"""EIRSR as published, and a smaller member of its family."""
