import json
import re
import shutil

import pytest

from irsr.board.wheels import platform_problem
from tests.standin.sysfs import SENSORS, write_tree


def checks(outcome):
    return {
        each["check"]: f"{each['status']}: {each['detail']}"
        for each in json.loads(outcome.out)["checks"]
    }


def test_a_healthy_board_over_ssh(irsr, board, sysroot):
    write_tree(sysroot, SENSORS)
    outcome = irsr("doctor", "rock", "--json")
    found = checks(outcome)
    assert outcome.status == 0
    assert found["SoC"] == "ok: radxa,rock-5b, rockchip,rk3588"
    assert found["driver"].startswith("ok: vendor driver 0.9.8")
    assert found["librknnrt"].startswith("ok: 2.5.0")
    assert found["power"] == "ok: INA2xx, hwmon3"
    assert "--pin-clocks" in found["governors"]
    assert not list(board.home.iterdir())


def test_each_failure_has_its_remedy(irsr, npu, sysroot):
    assert checks(irsr("doctor", "--json"))["power"].startswith("note: no INA2xx")
    write_tree(sysroot, {"proc/rknpu/version": "RKNPU driver: v0.8.2"})
    outcome = irsr("doctor", "--json")
    assert outcome.status == 0
    assert checks(outcome)["driver"].startswith("note: vendor driver 0.8.2")
    assert checks(outcome)["device"].endswith("dev/dri/card1")

    npu.library.write_bytes(
        b"\x7fELF\x02librknnrt version: 1.4.0 (a10f100eb@2022-09-09T09:07:14)\0"
    )
    shutil.rmtree(sysroot / "sys/class/drm")
    write_tree(
        sysroot,
        {"sys/bus/platform/drivers/rocket/bind": "", "proc/device-tree/compatible": "brcm,bcm2711"},
    )
    found = checks(irsr("doctor", "--json"))
    assert found["SoC"].startswith("failed: this is no RK3588")
    assert "mainline" in found["driver"]
    assert "1.4.0" in found["librknnrt"]
    assert "--library" in found["librknnrt"]
    outcome = irsr("doctor")
    assert outcome.status == 1
    assert re.search(r"https://\S+/aarch64/librknnrt.so", outcome.out)  # on one line


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"python": [3, 8]}, "3.9 or later"),
        ({"glibc": None}, "glibc"),
        ({"machine": "32-bit aarch64"}, "64-bit"),
    ],
)
def test_images_that_have_no_wheels(change, words):
    debian_11 = {"machine": "aarch64", "python": [3, 9], "glibc": [2, 31]}
    assert platform_problem(debian_11) is None
    assert words in platform_problem({**debian_11, **change})
