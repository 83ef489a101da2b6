"""Reaching a board, and the sensors and profilers that run on it."""
