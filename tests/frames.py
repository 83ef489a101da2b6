import numpy as np

from irsr.evaluation.bursts import observe
from irsr.evaluation.scenes import clutter
from irsr.runtime.contract import Contract


def scene(width=160, height=120, *, seed=0, level=7000, span=300, dtype=np.uint16):
    """Like a raw frame: a few hundred counts on a level of thousands."""
    frame = clutter(np.random.default_rng(seed), width, height).astype(np.float64)
    frame = level + span * (frame - frame.min()) / (np.ptp(frame) or 1)
    return (frame if np.dtype(dtype).kind == "f" else np.rint(frame)).astype(dtype)


def block_means(frame, scale=2):
    rows, columns = frame.shape
    return frame.reshape(rows // scale, scale, columns // scale, scale).mean((1, 3), dtype=float)


def burst(width=128, height=96, *, count=9, seed=0):
    """Hand-held frames with 1% of noise, and the truth at twice their size."""
    contract = Contract(2, stages=None, frames=count)
    return observe(scene(2 * width, 2 * height, seed=seed, dtype=np.float32), contract)
