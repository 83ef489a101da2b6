"""Where each pixel of a reference frame lies in another frame, to a small fraction of a pixel.

A coarse dense flow finds the motion. Lucas-Kanade steps on a grid of cells then refine it. They use
the reference's gradients, so most of their work is shared by every frame of a burst.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool, resize

#: The frames' sides must be multiples of this.
CELL = 8
_SHRINK = 4  # for the coarse flow
_SPACING, _POINTS = 2, CELL // 2  # pixels between sample points, and points along a cell
_PRE_BLUR = 0.8  # pixels; aliasing would otherwise pull the flow towards whole pixels
_NEAR, _WIDE, _WIDE_SHARE = 1.0, 13, 0.03  # cells; the wide window carries flow into flat areas


class Registrar:
    """Aligns float32 frames to one reference."""

    _steps, _coarse_stride = 3, 4

    def __init__(self, reference: Frame, grid: Frame | None = None) -> None:
        """Study the reference. `grid` is its `pixel_grid`, if that is at hand."""
        self.grid = pixel_grid(reference.shape) if grid is None else grid
        smooth = _smoothed(reference)
        black, white = self._extent(np.sort(smooth[::4, ::4], None))
        self._gain = 1 / float(white - black or np.ptp(smooth) or 1)
        self._black = float(black) * self._gain
        smooth *= self._gain
        self._small = self._as_bytes(smooth)
        # After the blur, one point in each 2x2 says nearly all that the four would.
        slopes = (cv2.Sobel(smooth, -1, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1)))
        self._points, self._values, self._dx, self._dy = (
            average_pool(each, _SPACING) for each in (self.grid, smooth, *slopes)
        )
        pairs = (self._dx, self._dx), (self._dx, self._dy), (self._dy, self._dy)
        self._structure = cv2.merge([average_pool(a * b, _POINTS) for a, b in pairs])

        self._coarse = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._coarse.setFinestScale(0)
        self._coarse.setPatchSize(8)
        self._coarse.setPatchStride(self._coarse_stride)

    def locate(self, frame: Frame) -> Frame:
        """Find each reference pixel's position in `frame`, as rows x columns x (x, y)."""
        return self.grid + resize(self.flow(frame), CELL)

    def flow(self, frame: Frame) -> Frame:
        """Find how far on each of the reference's cells lies in `frame`, as (x, y)."""
        smooth = _smoothed(frame) * np.float32(self._gain)
        coarse = self._coarse.calc(self._small, self._as_bytes(smooth), None)  # type: ignore[call-overload]
        cells: Frame = _SHRINK * average_pool(coarse, CELL // _SHRINK)
        cells = cv2.merge([cv2.medianBlur(plane, 5) for plane in cv2.split(cells)])
        for _ in range(self._steps):
            cells = self._refined(
                cv2.GaussianBlur(cells, (0, 0), 0.7, borderType=cv2.BORDER_REPLICATE), smooth
            )
        return cells

    def _refined(self, cells: Frame, smooth: Frame) -> Frame:
        moved = sample(smooth, self._points + resize(cells, _POINTS), cv2.INTER_LINEAR)
        error = moved - self._values
        error -= typical(error)  # the camera's level drifts
        pull_x, pull_y, misfit = (
            average_pool(error * each, _POINTS) for each in (self._dx, self._dy, error)
        )
        xx, xy, yy = cv2.split(self._structure)
        # A cell that differs by more than a small shift could explain holds something that moved.
        trust = 1 / (1 + misfit / (0.3 * (xx + yy) + (2 * typical(misfit) + 1e-20))) ** 2

        # Each cell votes for the flow that would fit it best, as firmly as it has edges.
        u, v = cv2.split(cells)
        votes: Frame = cv2.merge([xx, xy, yy, xx * u + xy * v - pull_x, xy * u + yy * v - pull_y])
        votes *= trust[..., None]
        wide = cv2.blur(votes, (_WIDE, _WIDE))
        pooled = cv2.GaussianBlur(votes, (7, 7), _NEAR) + _WIDE_SHARE * wide
        xx, xy, yy, along_x, along_y = cv2.split(pooled)
        inertia = 0.02 * (xx + yy) + 1e-12  # along a lone edge, keep the flow that there was
        xx, yy = xx + inertia, yy + inertia
        along_x, along_y = along_x + inertia * u, along_y + inertia * v
        flow = yy * along_x - xy * along_y, xx * along_y - xy * along_x
        return cv2.merge([each / (xx * yy - xy * xy) for each in flow])

    def _extent(self, ordered: Frame) -> Frame:
        return np.percentile(ordered, [0.5, 99.5])

    def _as_bytes(self, smooth: Frame) -> Frame:
        levels = (average_pool(smooth, _SHRINK) - self._black) * 200 + 28
        return np.clip(levels, 0, 255).astype(np.uint8)


class QuickRegistrar(Registrar):
    """Takes less care, which a video's next frame needs, being so like the last."""

    _steps, _coarse_stride = 2, 7

    def _extent(self, ordered: Frame) -> Frame:
        return ordered[[len(ordered) // 200, -1 - len(ordered) // 200]]


def pixel_grid(shape: Sequence[int]) -> Frame:
    """Return each pixel's own position, as rows x columns x (x, y)."""
    return cv2.merge(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[::-1])))


def typical(plane: Frame, of: Callable[[Frame], Frame] = np.copy) -> float:
    """Estimate the median `of` a plane, from about a thousand of its values."""
    step = max(1, round((plane.size / 1000) ** 0.5))
    values = of(plane[::step, ::step]).ravel()
    values.partition(values.size // 2)
    return float(values[values.size // 2])


def sample(frame: Frame, positions: Frame, interpolation: int) -> Frame:
    """Read a frame at (x, y) positions. Its border is repeated outwards."""
    return cv2.remap(frame, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _smoothed(frame: Frame) -> Frame:
    return cv2.GaussianBlur(frame, (5, 5), _PRE_BLUR)
