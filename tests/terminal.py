"""A command on a terminal of its own, as a user at a keyboard has it."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

# The child takes the terminal as its own, so that Ctrl-C reaches all that it starts. A shell runs
# background jobs, such as CI's, with that signal ignored. Every job counts as long, so that a quick
# machine shows what a slow one would.
START = """import fcntl, signal, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
import irsr.runtime.progress
irsr.runtime.progress.PATIENCE = 0
import irsr.cli.__main__"""


class Terminal:
    def __init__(self, *arguments, **options):
        self._keyboard, screen = pty.openpty()
        termios.tcsetwinsize(screen, (24, 100))
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        command = [sys.executable, "-c", START, *map(str, arguments)]
        self.process = subprocess.Popen(command, start_new_session=True, **ends, **options)
        os.close(screen)
        self.shown = ""

    def shows(self, pattern, seconds=90):
        end = time.monotonic() + seconds
        with suppress(OSError):  # every process has let go of the terminal
            while not re.search(pattern, self.shown) and time.monotonic() < end:
                if select.select([self._keyboard], [], [], 0.1)[0]:
                    self.shown += os.read(self._keyboard, 65536).decode(errors="replace")
        return bool(re.search(pattern, self.shown))

    def stops_cleanly(self):
        """At Ctrl-C, with one message and no process left."""
        os.write(self._keyboard, b"\x03")
        said = self.shows("irsr: interrupted", seconds=30) and not self.shows("Traceback", 1)
        status = self.process.wait(30)
        with suppress(ProcessLookupError):
            for _ in range(100):  # a child that has been killed lingers until init collects it
                os.killpg(self.process.pid, 0)
                time.sleep(0.05)
            return False
        return said and status == 130

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._keyboard)
