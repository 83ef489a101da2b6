"""Making and examining videos with the system's ffmpeg, as a witness other than PyAV."""

import subprocess

import numpy as np

from tests.conftest import needs

RAW = "-f", "rawvideo", "-pix_fmt"


def ffmpeg(*arguments, **options):
    needs("ffmpeg")
    return subprocess.Popen(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], **options)


def convert(*arguments, given=b""):
    """Run ffmpeg to its end, and return its stdout."""
    with ffmpeg(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        output = process.communicate(given)[0]
    assert process.returncode == 0
    return output


def write_video(path, frames, pixel_format, *coding):
    size = "{2}x{1}".format(*frames.shape)
    convert(*RAW, pixel_format, "-s", size, "-i", "-", *coding, path, given=frames.tobytes())
    return path


def probe(path, entries):
    needs("ffprobe")
    command = ["ffprobe", "-v", "quiet", "-show_entries", entries, "-of", "default=nw=1:nk=1", path]
    return subprocess.check_output(command, text=True).split()


def duration(path):
    return float(probe(path, "format=duration")[0])


def frame_times(path):
    """The time of each frame that can be decoded."""
    return np.array(probe(path, "frame=best_effort_timestamp_time"), float)


def read_video(path, pixel_format="gray16le"):
    width, height = map(int, probe(path, "stream=width,height"))
    content = convert("-i", path, "-vsync", "passthrough", *RAW, pixel_format, "-")
    return np.frombuffer(content, "<u2" if "16" in pixel_format else "u1").reshape(
        -1, height, width
    )
