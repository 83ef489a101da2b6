"""Finding the offsets that a sensor's readout adds to whole columns and whole rows.

A network sees a few pixels of a column, and the host sees all of it. Three things tell a stripe
from the scene: it shows in the quiet parts of its column too, it is unrelated to its neighbours,
and it is about as strong as the other stripes, which a pole or a horizon is not.
"""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

_BAND = 8  # pixels along a stripe that are averaged first
_ENOUGH_BANDS = 32  # a longer stripe gets longer bands
_FEWEST_LINES = 32  # with fewer, stripes cannot be told from the scene
_OUTLIER = 4.5  # deviations of the stripes, past which a line belongs to the scene
_DEVIATION_OVER_MEDIAN = 1.48  # of normal values' magnitudes
_NEARBY_FREQUENCIES = np.full(17, 1 / 17)
_ALONG_A_BAND = np.full((1, 7), 1 / 7, np.float32)
_MARGIN = 1.45  # the power at each frequency scatters about the stripes' own
_TINY = 1e-30


def stripe_offsets(frame: Frame) -> tuple[Frame, Frame]:
    """Estimate each row's offset and each column's, in a float32 frame with NaN for no data."""
    rows, columns = frame.shape
    if min(rows, columns) < _FEWEST_LINES:
        return np.zeros(rows, np.float32), np.zeros(columns, np.float32)
    wide, tall = (_BAND * max(1, side // (_BAND * _ENOUGH_BANDS)) for side in (columns, rows))
    across, down = columns // wide, rows // tall
    by_row = cv2.resize(frame[:, : across * wide], (across, rows), interpolation=cv2.INTER_AREA)
    by_column = frame[: down * tall].reshape(down, tall, columns).sum(axis=1) / tall
    return _offsets(_quiet_steps(cv2.transpose(by_row))), _offsets(_quiet_steps(by_column))


def without_stripes(frame: Frame) -> Frame:
    """Subtract a float32 frame's stripes, in place, and return it."""
    rows, columns = stripe_offsets(frame)
    frame -= rows[:, None]
    frame -= columns
    return frame


def _quiet_steps(bands: Frame) -> Frame:
    """The mean step from each column to the next, mostly from where the scene is smooth.

    It comes as two rows that add up to it: the upper half's share, and the lower half's.
    """
    steps = np.subtract(bands[:, 1:], bands[:, :-1])
    changes = cv2.absdiff(steps[1:], steps[:-1])  # in which stripes cancel
    between = cv2.filter2D(changes, -1, _ALONG_A_BAND)
    activity = np.concatenate([between[:1], np.maximum(between[1:], between[:-1]), between[-1:]])
    sample = activity[::2, ::5]
    sample = sample[sample > 0]  # which leaves out NaN, and whatever is saturated
    quiet = np.float32(1.5 * _quantile(sample, 0.1) if sample.size else 1)
    # An edge that runs along the column is as steady as a stripe, but its step is larger.
    weights = np.square(quiet / np.maximum(activity, quiet)) / (1 + np.square(steps / (3 * quiet)))
    if np.isnan(weights).any():
        weights, steps = np.nan_to_num(weights), np.nan_to_num(steps)
    steps *= weights
    half = len(steps) // 2
    sums = np.array([part.sum(axis=0) for part in (steps[:half], steps[half:])], float)
    return sums / (weights.sum(axis=0) + _TINY)


def _offsets(halves: Frame) -> Frame:
    """The part of a profile that is white noise. `halves` add up to the profile's steps."""
    steps = halves.sum(axis=0)
    slope = _quantile(steps, 0.5)
    steps -= slope
    profile = np.cumsum(steps)
    smooth = cv2.blur(profile[None], (15, 1), borderType=cv2.BORDER_REPLICATE)[0]
    surprise = np.maximum(_in_deviations(steps), _in_deviations(profile - smooth))
    surprise = cv2.dilate(surprise[None], np.ones((1, 3), np.uint8))[0]
    kept = 1 / (1 + np.minimum(surprise / _OUTLIER, 100) ** 12)
    profiles = np.zeros((2, len(steps) + 1))
    np.cumsum(kept * [steps, halves[0] - halves[1]], axis=1, out=profiles[:, 1:])

    # A Wiener filter. Stripes have the same power at every frequency, and a lens leaves the scene
    # little at the highest. What the two halves do not share is not stripes.
    spectra = np.fft.rfft(np.hstack([profiles, profiles[:, ::-1]]))
    spectra[:, 0] = 0
    power, unshared = cv2.sepFilter2D(np.abs(spectra) ** 2, -1, _NEARBY_FREQUENCIES, np.ones(1))
    white = max(0, _quantile((power - unshared)[len(power) // 2 :], 0.5))
    gain = np.minimum(1, _MARGIN * white / (power + _TINY**2))
    offsets = np.fft.irfft(spectra[0] * gain)[: profiles.shape[1]]
    offsets /= np.maximum(1, _in_deviations(offsets) / _OUTLIER)  # a pattern cut off by the edge
    offsets[1:] *= kept
    return (offsets - offsets.mean()).astype(np.float32)


def _in_deviations(values: Frame) -> Frame:
    sizes = np.abs(values)
    return sizes / (_DEVIATION_OVER_MEDIAN * _quantile(sizes, 0.5) + _TINY)


def _quantile(values: Frame, share: float) -> float:
    """As `np.quantile`, which takes ten times as long on so few values."""
    return float(np.sort(values)[int(share * len(values))])
