"""The live page in Chromium, as a person would use it."""

import base64
import time
from shutil import which

import cv2
import numpy as np
from selenium import webdriver

from tests.streaming.pages import until

DESKTOP, PHONE = (1000, 760), (360, 740)


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = which("chromium")
        for flag in ("headless", "no-sandbox", "disable-background-networking"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(which("chromedriver")))
        self.run, self._command = self.driver.execute_script, self.driver.execute_cdp_cmd

    def open(self, port, size=DESKTOP, ending=""):
        is_phone, screen = size == PHONE, dict(zip(("width", "height"), size))
        metrics = {**screen, "deviceScaleFactor": 1, "mobile": is_phone}
        self._command("Emulation.setDeviceMetricsOverride", metrics)
        self._command("Emulation.setTouchEmulationEnabled", {"enabled": is_phone})
        self.driver.get(f"http://127.0.0.1:{port}/{ending}")
        self.expect(status="Live")
        until(lambda: self.text("source") and self.text("bar_unit"))

    def leave(self):
        """Close the page, and return what it threw or what its security policy blocked."""
        self.driver.get("about:blank")
        return [each for each in self.driver.get_log("browser") if each["source"] != "network"]

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, *names):
        """Read elements at one moment. One that is not shown has no text."""
        script = """return arguments[0].map(id => document.getElementById(id))
            .map(each => each.checkVisibility() ? each.innerText : "")"""
        return self.run(script, [name.replace("_", "-") for name in names])

    def text(self, name):
        return self.texts(name)[0]

    def number(self, name):
        text = until(lambda: self.text(name).strip("\u2013"))
        return float(text.split()[0])

    def expect(self, **texts):
        """Wait until each element, by its id, holds its text."""
        seen = []

        def all_hold():
            seen[:] = self.texts(*texts)
            return all(want in have for want, have in zip(texts.values(), seen))

        try:
            until(all_hold)
        except AssertionError:
            raise AssertionError(f"wanted {texts}, and saw {seen}") from None

    def press(self, keys, shift=False):
        actions = webdriver.ActionChains(self.driver)
        if shift:
            actions.key_down(webdriver.Keys.SHIFT)
        actions.send_keys(keys).key_up(webdriver.Keys.SHIFT).perform()

    def mouse(self, kind, place, **details):
        event = {"type": f"mouse{kind}", "x": place[0], "y": place[1], **details}
        self._command("Input.dispatchMouseEvent", event)

    def drag(self, start, end):
        for kind, place in (("Pressed", start), ("Moved", end), ("Released", end)):
            self.mouse(kind, place, button="left", buttons=int(kind != "Released"), clickCount=1)

    def touch(self, *moments):
        """Put fingers down at the first moment's places, move them through the rest, and lift."""
        kinds = ["Start", *["Move"] * (len(moments) - 1), "End"]
        # As quick as a flick, however busy the machine is.
        times = time.time() + 0.01 * np.arange(1 - len(kinds), 1)
        for kind, places, when in zip(kinds, [*moments, []], times):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(places)]
            event = {"type": f"touch{kind}", "touchPoints": points, "timestamp": when}
            self._command("Input.dispatchTouchEvent", event)

    def tap(self, selector):
        element = self.find(selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        self.touch([self.middle(selector)])

    def middle(self, selector):
        box = self.find(selector).rect
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def layout(self):
        return self.run("return import('./view.js').then(view => view.layout())")

    def place(self, half, x, y):
        """Where the middle of a pixel of bicubic (0) or irsr (1) is in the window."""
        layout, stage = self.layout(), self.find("#stage").rect
        origin = layout["panes"][half]["origin"]
        return [stage[k] + origin[k] + (v + 0.5) * layout["scale"] for k, v in zip("xy", (x, y))]

    def canvas(self):
        """The stage's pixels, as blue, green and red, once all that is due has been drawn."""
        script = """return new Promise(requestAnimationFrame)
            .then(() => document.getElementById("picture").toDataURL())"""
        data = base64.b64decode(self.run(script).partition(",")[2])
        return cv2.imdecode(np.frombuffer(data, "u1"), cv2.IMREAD_COLOR)

    def save_into(self, folder):
        self._command(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)}
        )
