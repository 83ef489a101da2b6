"""Which frames a model takes is the same for every caller."""

import numpy as np
import pytest

from irsr.runtime import IrsrError, Upscaler
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source
from tests.frames import scene
from tests.runtime.test_stored_bundle import BURST, STORED


def test_a_single_frame_is_a_burst_of_one(upscaler):
    frame = scene(48, 40)
    for given in ([frame], frame[None], frame.tolist()):
        assert np.array_equal(upscaler(given), upscaler(frame))
    for given in ([frame, frame], np.dstack([frame] * 3), [], 5):
        with pytest.raises(IrsrError, match="2-D"):
            upscaler(given)


def test_a_window_and_a_stream_start_a_video_alike():
    upscaler = Upscaler(next(path for path in STORED if path.stem == "frame-stack-1"))
    video = (BURST + 200).astype(np.uint16)
    expected = [upscaler(video[order]) for order in ([0, 0, 0], [1, 0, 0], [2, 1, 0])]
    assert np.array_equal([each.image for each in upscaler.window(video)], expected)
    assert np.array_equal([x.after for x in stream(upscaler, Source("", iter(video)))], expected)
    with pytest.raises(IrsrError, match="bursts of 3 frames, and this has 2"):
        upscaler.fuse(video[:2])


def test_a_results_table_does_not_depend_on_when_it_is_read(upscaler):
    video = [scene(48, 40, level=level) for level in (7000, 7100, 7300)]
    at_once = [each.table for each in stream(upscaler, Source("", iter(video)))]
    backwards = [each.table for each in list(stream(upscaler, Source("", iter(video))))[::-1]]
    assert np.array_equal(at_once, backwards[::-1])
