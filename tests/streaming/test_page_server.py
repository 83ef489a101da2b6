"""The live page's server: whom it answers, what it takes, and what it keeps."""

import gc
import socket
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from irsr.board import deploy
from irsr.cli.serving import measurable
from irsr.runtime.io.units import LEPTON_SCALE, P2_PRO_SCALE
from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.description import describe
from irsr.runtime.streaming.display import Mapping
from irsr.runtime.streaming.live_page.shot import Shot
from irsr.runtime.streaming.looping import looped
from irsr.runtime.streaming.protocol import Reading, Source
from tests.frames import scene
from tests.streaming.pages import Curved, marked_scene, until

ROOT = Path(__file__).parents[2]
READS = "/api/state", "/api/next", "/api/still", "/api/spot", "/api/tiff"
IRONBOW = {"palette": "ironbow"}


def statuses(served, **headers):
    """Of the page, of everything that can be read, and of a change."""
    reads = {served.ask(path, **headers).status for path in READS}
    change = served.ask("/api/settings", IRONBOW, **headers).status
    return served.ask("/", **headers).status, *reads, change


def test_on_loopback_only_its_own_page_is_answered(serve):
    served = serve()
    assert served.page.token is None
    for host in ("rebound.example", "rock5", "10.1.2.3:8080", "localhost.example"):
        assert statuses(served, Host=host) == (403, 403, 403)
    assert statuses(served, Irsr_Token=None) == (200, 403, 403)
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert statuses(served, Origin=origin) == (200, 403, 403)
    assert served.controls.palette.name == "white-hot"
    # As through `ssh -L`, from another port.
    assert statuses(served, Host="localhost:9", Origin="http://localhost:9") == (200, 200, 200)
    assert "frame-ancestors 'none'" in served.ask("/").headers["Content-Security-Policy"]
    for path in ("/../feed.py", "/page/../../feed.py", "/api/settings", "/api/"):
        assert served.ask(path).status == 404


def test_beyond_loopback_anyone_watches_and_a_change_needs_the_token(serve):
    served = serve(address="0.0.0.0:0")
    token = served.page.token
    for host in ("192.168.1.5:8080", "rock5", "rock5.local:8080", "rock5.lan", "localhost"):
        assert statuses(served, Host=host) == (200, 200, 403)
    for wrong in ("", token[:-1], token + "a", "é"):
        assert statuses(served, Irsr_Token=wrong) == (200, 200, 403)
    assert statuses(served, Host="rebound.example") == (200, 403, 403)
    assert served.controls.palette.name == "white-hot"
    assert token.encode() not in served.ask("/api/state").body
    assert statuses(served, Host="rock5.example", Irsr_Token=token) == (200, 200, 200)
    assert serve(address="0.0.0.0:0").page.token != token


def test_a_wrong_request_is_refused_whole(serve, capfd):
    served = serve(calibration=Curved())
    wrong = [
        *({"palette": value} for value in ("pink", "", 3, ["ironbow"])),
        *({"sharpen": value} for value in (-0.1, 2.1, "1", True, float("nan"), float("inf"))),
        *({"history": value} for value in (0, 33, 1.5, 10**30)),
        *({"mapping": value} for value in ("locked", "linear", "")),
        *({"mapping": "locked", "range": r} for r in ([5, 5], [9, 1], [-300, 9], [0, 1e308], [1])),
        {"mapping": "percentile", "range": [0, 101]},
        {"range": [1, 2]},
        {"max_gain": 1},
    ]
    for change in wrong:
        assert served.ask("/api/settings", {**IRONBOW, "denoise": 0, **change}).status == 400, (
            change
        )
    for body in (b"", b"[]", b"{", b'{"palette": "\xff"}', b'{"sharpen": 1e999}'):
        assert served.ask("/api/settings", body).status == 400, body
    for length, status in (("2000", 413), ("-1", 413), ("many", 400)):
        assert served.ask("/api/settings", b"", Content_Length=length).status == status
    for query in ("x=160", "y=120", "x=-1", "x=a", f"x={10**30}", "zoom=2"):
        assert served.ask(f"/api/spot?{query}").status == 400
    assert served.ask("/", Host="[").status == 400
    assert replace(served.controls, palette=None) == Controls(palette=None, history=1)
    assert served.controls.palette.name == "white-hot"
    assert not capfd.readouterr().err


CHANGES = [IRONBOW, {"mapping": "percentile"}, {"sharpen": 0}, {"denoise": 0}, {"history": 2}]


@pytest.mark.parametrize(("outputs", "allowed"), [("none", 5), ("counts", 2), ("picture", 0)])
def test_the_server_locks_what_would_alter_an_output(serve, outputs, allowed):
    served = serve(outputs=outputs)
    answers = [served.ask("/api/settings", change).status for change in CHANGES]
    assert answers == [200] * allowed + [409] * (5 - allowed)


def test_settings_that_do_not_apply_are_locked(serve, faithful):
    served = serve(scene(64, 48, level=100, span=30, dtype=np.uint8), upscaler=faithful)
    assert [served.ask("/api/settings", each).status for each in CHANGES] == [200, *[409] * 4]
    state = served.ask("/api/state").json
    assert {name for name, value in state["settings"].items() if value} == {"palette"}
    assert state["description"]["model"] == "eirsr-t-opt (faithful)"
    assert served.ask("/api/next").facts["ticks"][::4] == [0, 255]


def test_a_change_keeps_the_options_that_the_page_lacks(serve):
    served = serve()
    served.controls.mapping = Mapping(max_gain=5, damping=3)
    served.ask("/api/settings", {"mapping": "percentile", "range": [5, 95]})
    assert served.controls.mapping == Mapping("percentile", (5, 95), 5, 3)


@pytest.mark.parametrize("seed", range(4))
def test_the_colour_bars_ticks_have_their_levels(serve, seed):
    served = serve(scene(64, 48, seed=seed, span=30 * 5**seed, level=20_000))
    ticks = np.rint(served.ask("/api/next").facts["ticks"]).astype(int)
    assert served.newest.levels(ticks) == pytest.approx(np.linspace(0, 255, 5), abs=2)


def test_a_blank_frame_has_no_ticks(serve):
    assert serve(np.full((48, 64), 7000, np.uint16)).ask("/api/next").facts["ticks"] == []


def test_the_jpegs_error_is_well_below_the_difference_that_it_shows(serve, upscaler, shared):
    frame = cv2.imread(str(shared / "data/sequences/drive-16bit/1.png"), cv2.IMREAD_UNCHANGED)
    served = serve(frame, upscaler=upscaler, fps=2)
    served.flowing.clear()
    lossy = served.ask("/api/next")
    exact = served.ask(f"/api/still?frame={lossy.facts['id']}&frozen=true")
    jpeg, png = (cv2.imdecode(np.frombuffer(each.body, "u1"), 0) for each in (lossy, exact))
    assert 0 < cv2.absdiff(jpeg, png).mean() < 0.4 * cv2.absdiff(*np.split(png, 2)).mean()


def test_few_frames_are_kept_and_a_frozen_one_that_is_watched_is_among_them(serve):
    served = serve(fps=100)
    watched, left = (served.wait_for_frames(1) and served.ask("/api/still").facts for _ in range(2))
    for _ in range(20):
        served.wait_for_frames(1)
        assert served.ask("/api/next").status == served.ask("/api/still").status == 200
        served.ask(f"/api/state?frame={watched['id']}")
    assert served.ask(f"/api/tiff?frame={watched['id']}&frozen=true").status == 200
    assert served.ask(f"/api/tiff?frame={left['id']}&frozen=true").status == 410
    gc.collect()
    assert sum(type(each) is Shot for each in gc.get_objects()) <= 10


def test_stalled_viewers_hold_nothing_up_and_are_limited(serve):
    served = serve(marked_scene(320, 256), fps=50)
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", served.port), 60))

        # Far more than the network's buffers hold, and none of it is read.
        connect().sendall(b"GET /api/tiff HTTP/1.1\r\nIrsr-Token: none\r\n\r\n" * 100)
        connect().sendall(b"GET /api/ne")
        served.wait_for_frames(20)
        assert served.ask("/api/next").status == 200
        crowd = [connect() for _ in range(70)]
        crowd[-1].settimeout(9)  # before an idle one would be closed
        assert crowd[-1].recv(1) == b""
        served.wait_for_frames()
        for each in crowd:
            each.close()

        def is_answered():
            with suppress(ConnectionError):
                return served.ask("/api/next").status == 200

        until(is_answered)


def test_with_no_viewer_nothing_is_drawn_or_read(serve, monkeypatch):
    calls = []
    monkeypatch.setattr(Shot, "picture", calls.append)
    serve(fps=100, npu_readings=lambda: calls.append("sensors")).wait_for_frames(20)
    assert not calls


def test_the_description(instant):
    def named(name):
        return describe(Source(name, iter([])), instant, None)

    assert named("rtsp://me:hunter2@camera:554/a?key=1").source == "rtsp://camera:554"
    assert named("caf\udce9\x1b[2J.mkv").source == "caf??[2J.mkv"
    instant.backend.traits = instant.backend.traits._replace(name="npu", exact=False)
    assert str(named("a")).endswith("x2 by eirsr-t-opt (enhance), fp16, on the NPU")


def test_a_board_gets_every_file_of_the_page(serve, tmp_path):
    served, folder = serve(), "irsr/runtime/streaming/page/"
    with zipfile.ZipFile(deploy._zip_own_code(tmp_path / "a.zip")) as archive:
        sent = {name.removeprefix(folder) for name in archive.namelist() if name.startswith(folder)}
    assert sent == {path.name for path in (ROOT / "runtime/streaming/page").iterdir()}
    assert {served.ask(f"/{name}").status for name in sent} == {200}


def test_frames_with_their_own_constants_are_never_read_by_the_first_ones():
    def source():
        reading = Reading(calibration=LEPTON_SCALE)

        def frames():
            for scale in (LEPTON_SCALE, P2_PRO_SCALE):
                reading.calibration = scale
                yield np.full((4, 4), 300 * scale.counts_per_kelvin, np.uint16)

        files = (Path(__file__),)
        return Source("a", frames(), files=files, reading=reading, calibration=LEPTON_SCALE)

    watched, recorded = (measurable(looped(source), is_recorded) for is_recorded in (False, True))
    for frame in islice(watched.frames, 4):
        assert (watched.calibration.degrees(frame, "kelvin") == 300).all()
    assert recorded.calibration is None
    assert [frame[0, 0] for frame in islice(recorded.frames, 2)] == [30_000, 19_200]
