"""The live page in a real browser."""

import re
import signal
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from irsr.board.sensors import npu_readings
from irsr.runtime.arrays import resize
from irsr.runtime.io.images import read_frames
from irsr.runtime.stages.family import Dials
from irsr.runtime.streaming.display import Mapping
from irsr.runtime.streaming.pixels import Palette
from tests.conftest import needs
from tests.standin.sysfs import LOADED, SENSORS, write_tree
from tests.streaming.pages import Curved, Link, marked_scene, until

pytest.importorskip("selenium")
from selenium.webdriver import Keys

from tests.streaming.browser import PHONE, Browser

BLANK = "\u2013"
FIGURES = "page_fps", "stream_fps", "latency", "dropped", "hottest_irsr", "coldest_camera"
LARGE = 336, 256  # so that its result is sent as a JPEG


@pytest.fixture(scope="module")
def chromium():
    needs("chromium", "chromedriver")
    opened = Browser()
    yield opened
    opened.driver.quit()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert not chromium.leave()


def expect_stale(browser, reason):
    blanks = dict.fromkeys(FIGURES, BLANK)
    browser.expect(status="Not live", stale_title="s old", stale_reason=reason, **blanks)
    assert int(browser.text("stale_title").split()[2]) >= 2
    assert browser.text("ticks") == ""
    assert "brightness" in browser.find("#picture").value_of_css_property("filter")


def expect_live(browser):
    browser.expect(status="Live", page_fps="fps", stream_fps="fps", latency="ms")
    until(lambda: not browser.text("stale"))


def test_the_demo_needs_no_toolkit_and_a_suspended_one_does_not_pass_as_live(browser, tmp_path):
    absent = dict.fromkeys(["torch", "onnx", "rknn", "irsr.export", "irsr.models"])
    script = f"import sys; sys.modules.update({absent}); import irsr.cli.__main__"
    command = [sys.executable, "-c", script, "demo", "--serve=0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as demo:
        try:
            browser.open(re.search(r"http://127.0.0.1:(\d+)/", demo.stderr.readline())[1])
            named = "a generated street: 160x128, x2 by eirsr-t-opt (enhance), fp32, on the CPU"
            assert named in demo.stderr.readline()
            browser.expect(source="a generated street", size="160x128", enlargement="x2")
            browser.expect(model="(enhance)", precision="fp32", backend="CPU", hottest_irsr="°C")
            assert browser.text("npu_load") == ""
            browser.press("m")
            first = browser.canvas()
            until(lambda: (cv2.absdiff(first, browser.canvas()) > 100).mean() > 0.003)  # it moves

            demo.send_signal(signal.SIGSTOP)
            expect_stale(browser, "does not answer")
            demo.send_signal(signal.SIGCONT)
            expect_live(browser)
        finally:
            demo.send_signal(signal.SIGCONT)
            demo.terminate()
        assert demo.stderr.read() == "irsr: interrupted\n"
    assert not list(tmp_path.iterdir())


def test_a_link_that_goes_silent(browser, serve):
    with closing(Link(serve().port)) as link:
        browser.open(link.port)
        link.is_silent = True
        expect_stale(browser, "does not answer")
        link.is_silent = False
        expect_live(browser)


def test_a_camera_that_stops_and_a_restart(browser, serve):
    served = serve()
    browser.open(served.port)
    served.flowing.clear()
    expect_stale(browser, "Waiting for a new frame")
    browser.driver.refresh()  # the old frame is new to this page, and is still old
    expect_stale(browser, "Waiting for a new frame")
    served.close()
    browser.expect(stale_reason="does not answer")
    serve(marked_scene(64, 48), str(served.port), name="another")
    expect_live(browser)
    browser.expect(source="another", size="64x48")


def test_the_viewers_rate_stands_beside_the_streams(browser, serve):
    with closing(Link(serve(fps=30).port)) as link:
        browser.open(link.port)
        link.delay = 0.3
        until(lambda: browser.number("page_fps") < 3.4 and 8 < browser.number("stream_fps") < 31)


def test_a_boards_npu_and_a_name_that_looks_like_markup(browser, serve, sysroot, monkeypatch):
    monkeypatch.setenv("IRSR_SYSROOT", str(sysroot))
    name = '<img src=x onerror="alert(1)">&amp;'
    served = serve(name=name, npu_readings=npu_readings)
    browser.open(served.port)
    browser.expect(source=name, summary=name, npu_load="needs root", npu_temperature=BLANK)
    write_tree(sysroot, {**SENSORS, **LOADED})
    browser.expect(npu_load="67% · 0% · 0%", npu_temperature="63.8 °C")
    served.close()
    browser.expect(npu_load=BLANK, npu_temperature=BLANK)


def shown_exactly(browser, result, half, columns=slice(None)):
    """Whether a half, below its label, is blocks of exactly the result's colours."""
    frame = [resize(result.before, 2, cv2.INTER_CUBIC), result.after][half]
    wanted, canvas = result.palette.bgr24(result.levels(frame)), browser.canvas()
    layout = browser.layout()
    pane = layout["panes"][half]

    def clear_of_edges(start, length, origin):
        places = np.arange(int(start) + 2, int(start + length) - 2)
        pixels = (places + 0.5 - origin) / layout["scale"]
        is_clear = abs(pixels % 1 - 0.5) < 0.45
        return places[is_clear], pixels[is_clear].astype(int)

    ys, rows = clear_of_edges(pane["y"] + 30, pane["height"] - 30, pane["origin"]["y"])
    xs, across = (a[columns] for a in clear_of_edges(pane["x"], pane["width"], pane["origin"]["x"]))
    assert min(len(ys), len(xs)) > 20
    return np.array_equal(canvas[np.ix_(ys, xs)], wanted[np.ix_(rows, across)])


def test_zoom_and_pan_are_in_step_lossless_and_unsmoothed(browser, serve):
    served = serve(marked_scene(*LARGE))
    browser.open(served.port)
    browser.expect(quality="JPEG")
    browser.find("#markers").click()
    place = browser.place(1, 400, 300)
    browser.mouse("Wheel", place, deltaX=0, deltaY=-1000)
    browser.expect(quality="Lossless")
    assert browser.layout()["scale"] > 4
    assert browser.place(1, 400, 300) == pytest.approx(place, abs=15)

    place = browser.place(0, 400, 300)
    browser.drag(place, moved := (place[0] - 50, place[1] + 30))
    assert browser.place(0, 400, 300) == pytest.approx(moved, abs=1)
    browser.mouse("Moved", (1, 1))
    for half in (0, 1):
        until(partial(shown_exactly, browser, served.newest, half))

    browser.find("#show-wipe").click()
    until(browser.find("#wipe").is_displayed)
    x, y = browser.middle("#wipe")
    browser.drag((x, y), (x / 2, y))
    until(lambda: browser.find("#wipe").get_attribute("aria-valuenow") == "25")
    browser.mouse("Moved", (1, 1))
    until(lambda: shown_exactly(browser, served.newest, 0, slice(0, 130)))
    assert shown_exactly(browser, served.newest, 1, slice(180, None))
    assert not shown_exactly(browser, served.newest, 1, slice(0, 130))

    browser.find("#zoom-fit").click()
    browser.expect(quality="JPEG")


def test_a_frozen_frame_is_lossless_and_is_what_is_measured_and_saved(browser, serve, tmp_path):
    served = serve(marked_scene(*LARGE), calibration=Curved())
    browser.open(served.port)
    browser.find("#freeze").click()
    browser.expect(frozen="Frozen", quality="Lossless", page_fps=BLANK, clean_up_note="resume")
    frozen, served.frame = served.newest, served.frame[::-1] + 500
    served.wait_for_frames()
    for _ in range(8):  # another viewer, who moves on
        served.wait_for_frames(1)
        served.ask("/api/next")
    degrees = Curved().degrees(frozen.after, "celsius")
    browser.press(Keys.ARROW_LEFT)
    browser.expect(spot_place="336, 256", spot_irsr=f"{degrees[256, 336]:.2f} °C")

    browser.save_into(tmp_path)
    browser.find("#palette [value=ironbow]").click()
    until(lambda: browser.find("#palette [value=ironbow]").get_attribute("aria-pressed") == "true")
    browser.find("#save-picture").click()
    (picture,) = until(lambda: list(tmp_path.glob("irsr-*.png")))
    wanted = Palette("ironbow").bgr24(frozen.levels(frozen.after))
    assert np.array_equal(cv2.imread(str(picture)), wanted)
    browser.find("#save-values").click()
    (values,) = until(lambda: list(tmp_path.glob("irsr-*-celsius.tiff")))
    assert np.array_equal(read_frames(values)[0], degrees)

    browser.find("#mapping [value=locked]").click()  # which maps the frozen frame anew
    until(lambda: browser.text("ticks").split()[::4] == ["9.0", "38.0"])
    browser.expect(hottest_camera="37.94 °C")
    browser.find("#freeze").click()
    expect_live(browser)
    browser.expect(hottest_camera="47.63 °C")


def test_a_live_jpeg_is_saved_losslessly_and_counts_stay_counts(browser, serve, tmp_path):
    served = serve(marked_scene(*LARGE))
    browser.open(served.port)
    browser.save_into(tmp_path)
    browser.press("s")
    (picture,) = until(lambda: list(tmp_path.glob("irsr-*.png")))
    assert np.array_equal(cv2.imread(str(picture)), served.newest.encoded("bgr24"))
    browser.press("t")
    (values,) = read_frames(*until(lambda: list(tmp_path.glob("irsr-*-counts.tiff"))))
    assert values.dtype == np.uint16
    assert np.array_equal(values, served.newest.after)


@pytest.mark.parametrize(("calibration", "symbol"), [(None, "counts"), (Curved(), "K")])
def test_measuring(browser, serve, calibration, symbol):
    served = serve(calibration=calibration, units="kelvin")
    before, after = served.frame, served.newest.after

    def value(count):
        return f"{3.5 * float(count) ** 0.5:.2f} K" if calibration else str(count)

    browser.open(served.port)
    browser.expect(hottest_camera=value(7900), coldest_camera=value(6500), bar_unit=symbol)
    browser.expect(hottest_irsr=value(after.max()), coldest_irsr=value(after.min()))
    ends = [float(each) for each in browser.text("ticks").split()[::4]]
    assert calibration or np.allclose(served.newest.levels(np.array(ends, int)), [0, 255], atol=1)

    # The ring around the hottest point is all that is red in a grey picture.
    canvas, stage = browser.canvas().astype(int), browser.find("#stage").rect
    x, y = np.subtract(browser.place(0, 60.5, 40.5), [stage["x"], stage["y"]]).astype(int)
    redness = canvas[y - 11 : y + 12, x - 11 : x + 12] @ [-1, 0, 1]
    assert np.argwhere(redness > 60).mean(axis=0) == pytest.approx([11, 11], abs=1.5)

    for half, x, y in ((0, 61, 41), (1, 159, 119)):
        browser.mouse("Moved", browser.place(half, x, y))
        readings = {"spot_camera": value(before[y // 2, x // 2]), "spot_irsr": value(after[y, x])}
        browser.expect(spot_place=f"{x}, {y}", **readings)
    browser.mouse("Moved", (1, 1))
    browser.expect(spot_irsr=BLANK)


def test_adjusting(browser, serve):
    served = serve(calibration=Curved())
    controls = served.controls
    browser.open(served.port)
    browser.find("#palette [value=black-hot]").click()
    browser.find("#mapping [value=percentile]").click()
    until(lambda: (controls.palette.name, controls.mapping) == ("black-hot", Mapping("percentile")))

    def enter(name, text):
        browser.find(name).send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)

    browser.expect(range_unit="%")
    enter("#high", "101")
    browser.expect(notice="from 0 to 100")
    browser.find("#mapping [value=locked]").click()
    browser.expect(range_unit="°C")
    enter("#low", "15")
    enter("#high", "25")
    until(lambda: browser.text("ticks").split() == ["15.0", "17.5", "20.0", "22.5", "25.0"])
    assert controls.mapping.range == pytest.approx(Curved().counts(np.array([15, 25]), "celsius"))

    browser.find("#sharpen").send_keys(Keys.END)
    browser.find("#denoise").send_keys(Keys.HOME)
    browser.find("#history").send_keys(Keys.END)
    browser.expect(sharpen_value="2.00", denoise_value="0.00", history_value="32 frames")
    assert (controls.dials, controls.history) == (Dials(2, 0), 32)

    served.ask("/api/settings", {"history": 1})  # from another viewer
    browser.expect(history_value="off")
    browser.press("m++++")
    until(lambda: shown_exactly(browser, served.newest, 1))


def test_what_would_alter_a_recording_is_locked(browser, serve):
    served = serve(outputs="counts")
    browser.open(served.port)
    browser.expect(clean_up_note="would alter")
    assert not any(browser.find(name).is_enabled() for name in ("#sharpen", "#denoise", "#history"))
    assert browser.find("#palette button").is_enabled()
    served.page.adjustments.outputs = "picture"
    browser.expect(display_note="would alter")
    assert not any(browser.find(f"#{name} button").is_enabled() for name in ("palette", "mapping"))
    browser.press("p")
    browser.expect(notice="would alter")
    assert served.controls.palette.name == "white-hot"


def test_beyond_loopback_a_change_needs_the_token(browser, serve):
    served = serve(address="0.0.0.0:0")
    browser.open(served.port)
    browser.expect(unlock="needs the token")
    assert not browser.find("#sharpen").is_enabled()
    browser.find("#token").send_keys("wrong", Keys.ENTER)
    browser.expect(notice="needs the token")
    browser.find("#token").send_keys(served.page.token, Keys.ENTER)
    until(browser.find("#sharpen").is_enabled)

    browser.run("sessionStorage.clear()")
    assert not browser.leave()
    browser.open(served.port, ending=f"#token={served.page.token}")
    assert "token" not in browser.driver.current_url
    browser.press("p")
    until(lambda: served.controls.palette.name == "black-hot")


def test_another_site_gets_nothing_and_changes_nothing(chromium, serve, tmp_path):
    served = serve()
    site = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=site.serve_forever, daemon=True).start()
    script = """
        const api = arguments[0] + "api/", body = '{"palette": "ironbow"}';
        const headers = {"Irsr-Token": "none"}, image = new Image();
        image.src = api + "next";
        return Promise.allSettled([
            image.decode(),
            fetch(api + "next"),
            fetch(api + "next", {headers}),
            fetch(api + "settings", {method: "POST", body, headers}),
            fetch(api + "settings", {method: "POST", body, mode: "no-cors"}),
        ]).then(all => all.map(each => each.status))"""
    chromium.driver.get(f"http://127.0.0.1:{site.server_port}/")
    outcomes = chromium.run(script, served.page.url)
    chromium.leave()
    site.shutdown()
    site.server_close()
    assert outcomes == ["rejected"] * 5
    assert served.controls.palette.name == "white-hot"


def test_by_keyboard(browser, serve):
    browser.open(serve().port)
    browser.press(Keys.ARROW_UP)
    browser.expect(spot_place="80, 60")
    browser.press("++" + Keys.ARROW_RIGHT * 3 + Keys.ARROW_UP)
    browser.expect(zoom_fit="2.3", spot_place="83, 59")
    browser.press(Keys.ARROW_RIGHT, shift=True)
    assert browser.layout()["centre"]["x"] > 85
    browser.press("w]]")
    until(lambda: browser.find("#wipe").get_attribute("aria-valuenow") == "60")
    browser.press(Keys.TAB * 2 + Keys.ARROW_LEFT)
    until(lambda: browser.find("#wipe").get_attribute("aria-valuenow") == "55")
    browser.press(Keys.ESCAPE + "0 ")
    browser.expect(zoom_fit="Fit", spot_irsr=BLANK, status="Frozen")
    browser.press("f")
    expect_live(browser)


def test_by_touch_on_a_phone(browser, serve):
    served = serve()
    browser.open(served.port, PHONE)
    widths = "return [...document.querySelectorAll('header *, main *, aside *')].map(each => each.getBoundingClientRect().right)"
    assert max(browser.run(widths)) <= PHONE[0]
    browser.touch([browser.place(1, 120, 90)])
    browser.expect(spot_place="120, 90", spot_irsr=str(served.newest.after[90, 120]))

    x, y = browser.middle("#wipe")
    browser.touch([(x, y)], [(x - 40, y)], [(x - 144, y)])
    until(lambda: browser.find("#wipe").get_attribute("aria-valuenow") == "10")
    browser.touch(
        [(x - 20, y), (x + 20, y)], [(x - 40, y), (x + 40, y)], [(x - 60, y), (x + 60, y)]
    )
    browser.expect(zoom_fit="3.0", spot_place="120, 90")
    place = browser.place(1, 80, 60)
    browser.touch([(x, y)], [(x + 30, y)], [(x + 50, y - 20)])
    until(lambda: browser.place(1, 80, 60) == pytest.approx([place[0] + 50, place[1] - 20], abs=1))

    browser.tap("#palette [value=ironbow]")
    until(lambda: served.controls.palette.name == "ironbow")
    browser.tap("#freeze")
    browser.expect(status="Frozen")
