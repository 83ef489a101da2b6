"""Metrics, degradations and generated scenes."""
