"""Recognising part of a graph by what it computes, since exporters spell one thing in many ways."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Tensor

CLIPS = ("Clip", "Relu", "Min", "Max")
ACTIVATIONS = ("Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "LeakyRelu", "PRelu", "Elu")
#: Operators that only move values about.
REARRANGING = ("DepthToSpace", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Identity")
#: With those, the operators that a change of colours or of range is written with.
LINEAR = (
    *REARRANGING,
    *("SpaceToDepth", "Slice", "Split", "Gather", "Concat", "Expand", "Tile", "Flatten"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Sum", "Mean", "ReduceSum", "ReduceMean"),
    *("Conv", "MatMul", "Gemm", "Einsum", "BatchNormalization"),
)
_FITTED_PIXELS = 4096
_ROUNDING = 1e-5  # of the largest value: what a few layers of float32 can change


def probe(shape: tuple[int, ...]) -> Tensor:
    """Seeded noise. It is wider than a picture's range, so that a clip does not go unnoticed."""
    return np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32)


def agree(first: Tensor, second: Tensor, tolerance: float = _ROUNDING) -> bool:
    """Whether two results differ by no more than a fraction of the second's largest value."""
    return bool(np.abs(first - second).max() <= tolerance * np.abs(second).max())


def colour_matrix(given: Tensor, result: Tensor, tolerance: float = _ROUNDING) -> Tensor | None:
    """Find the M for which `result = M (given, 1)` at every pixel, if there is one.

    Both are planes x rows x columns. M has a column for each given plane, and then the offsets.
    """
    terms = np.vstack([given.reshape(len(given), -1), np.ones(given[0].size, np.float32)])
    wanted = result.reshape(len(result), -1)
    if not np.isfinite(wanted).all():
        return None
    some = np.random.default_rng(0).integers(given[0].size, size=_FITTED_PIXELS)
    matrix = np.linalg.lstsq(terms[:, some].T.astype(float), wanted[:, some].T, rcond=None)[0].T
    # Exact zeros and ones show that there is no offset, or nothing to do.
    whole = np.abs(matrix - matrix.round()) < tolerance / 100 * np.abs(matrix).max()
    matrix = np.where(whole, matrix.round(), matrix)
    return matrix if agree(matrix.astype(np.float32) @ terms, wanted, tolerance) else None


def is_identity(matrix: Tensor) -> bool:
    """Whether a matrix from `colour_matrix` leaves the planes as they are."""
    return np.array_equal(matrix, np.eye(len(matrix), len(matrix) + 1))
