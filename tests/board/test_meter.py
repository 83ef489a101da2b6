from datetime import datetime, timezone

import numpy as np
import pytest

from irsr.benchmarks.meter import add_meter_power, read_meter
from irsr.benchmarks.rows import Row
from irsr.runtime import IrsrError

START = datetime(2027, 1, 2, 14, 5)
EPOCH = int(START.timestamp())
UTC = START.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M")

LOGS = {
    "clean": "time,power (W)\n2027-01-02 14:05:00,2.25\n2027-01-02 14:05:01,5.5\n",
    "continental": "Log 7 of meter 2\r\n\r\nDate;Time;P [W];Energy [Wh]\r\n02.01.2027;14:05:00;2,25;0\r\n02.01.2027;14:05:01;5,5;0\r\n;;;\r\n",
    "american": 'Timestamp\tmW\n1/2/2027 2:05:00 PM\t"2,250.0"\n1/2/2027 2:05:01 PM\t"5,500.0"',
    "volts and amps": f"time,Voltage(V),Current(mA)\n{EPOCH},5,450\n{EPOCH + 1}000,5,1100\n{EPOCH + 2}",
    "time of day": "# comment 1\ntime,watts\n14:05:00,2.25\n14:05:00.5,\ntime,watts\n14:05:01,5.5\n",
    "utc": f'time,power_w\n{UTC}:00Z,"2,25"\n{UTC}:01+00:00,"5,5"\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("style", LOGS)
def test_logs_as_they_are_saved(tmp_path, style, encoding):
    (tmp_path / "log.csv").write_bytes(LOGS[style].encode(encoding))
    readings = np.array(read_meter(tmp_path / "log.csv", START))
    assert np.allclose(readings - [EPOCH, 0], [(0, 2.25), (1, 5.5)])


def test_a_log_that_counts_seconds(tmp_path):
    (tmp_path / "log.csv").write_text("t (s),power\n0,2\n1.5,3\n")
    assert read_meter(tmp_path / "log.csv", START, START) == [(EPOCH, 2), (EPOCH + 1.5, 3)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no readings"),
        ("time,power\n0,2\n", "--meter-start"),
        ("time,power\n14:05:00,2,25\n", "line 2: 3 fields"),
        ("time,power\n14:05:00,over 9\n", "line 2: 'over 9'"),
        ("time,power\n14:05:00,2250\n", "name the unit"),
        ('time,mW\n14:05:00,"2,250"\n', "thousands separators"),
        ("time,in (W),out (W)\n14:05:00,2,3\n", "could each be the power"),
        ("time,power\n09:00:00,2\n", "check its clock"),
    ],
)
def test_what_is_ambiguous_names_its_cause(tmp_path, text, words):
    (tmp_path / "log.csv").write_text(text)
    row = Row("a", 2, "8x8", "fp16", frames=1, seconds=1, conditions={})
    row.windows = {"idle": [EPOCH, EPOCH + 5], "loaded": [EPOCH + 6, EPOCH + 12]}
    with pytest.raises(IrsrError, match=words):
        add_meter_power([row], tmp_path / "log.csv")
