"""A camera's password reaches the camera, and no message."""

import traceback
from pathlib import Path

import pytest

from irsr.runtime import IrsrError
from irsr.runtime.streaming.sources import open_source
from irsr.runtime.streaming.urls import may_be_url, public_name
from tests.standin.rtsp import Refuser, rtsp_server


@pytest.fixture(scope="module")
def server():
    with rtsp_server(Refuser) as refusing:
        yield refusing


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hunter2@{}/ir",
        "rtsp://me:hunter2@x@{}",
        "rtsp://{}/user=me_password=hunter2_channel=1",
        "rtsp://{}/ir?password=hunter2",
    ],
)
def test_only_the_host_and_port_are_shown(run_stream, server, url):
    outcome = run_stream(url.format(server.host), "-o", "a.mkv")
    assert outcome.refused(f"irsr: rtsp://{server.host} cannot be opened", "401")
    assert "hunter2" not in outcome.err
    with pytest.raises(IrsrError) as raised:
        open_source(url.format(server.host))
    assert "hunter2" not in "".join(traceback.format_exception(None, raised.value, None))


@pytest.mark.parametrize(
    "url",
    [
        "rtsp:/me:hunter2@{}/ir",
        "rtsp//me:hunter2@{}/ir",
        "rtsp:{}/hunter2",
        "rtsp:\\\\{}\\hunter2",
        "rstp:/{}/hunter2",
        " rtsp://{}/hunter2",
        "me:hunter2@{}/ir",
        "{}/hunter2/" + "x" * 300,
        "camera/ir?password=hunter2",
        "rtsp://{}/ir?password=a@hunter2",
    ],
    ids=lambda url: url[:30],
)
def test_a_mistyped_url_is_not_shown(run_stream, server, url):
    outcome = run_stream(url.format(server.host), "-o", "a.mkv")
    assert outcome.refused("URL")
    assert "hunter2" not in outcome.err


@pytest.mark.parametrize(
    "url", ["rtsp://me:12/hunter2@camera/ir", "rtsp://me:hunter2/ir", "rtsp://me:hunter#2@camera"]
)
def test_no_part_is_shown_when_the_host_may_be_a_password(url):
    assert public_name(url) == "the URL"


@pytest.mark.parametrize(
    "name",
    ["out//a.mkv", "rtsp/a.mkv", "10.0.0.5/%H:%M.mp4", "me@board", "0.0.0.0:8080", "--size=64x48"],
)
def test_ordinary_arguments_are_not_taken_for_urls(name):
    assert not may_be_url(name)


def test_a_url_in_the_wrong_place_is_not_shown(run_stream, server, capfd):
    url = f"rtsp://me:hunter2@{server.host}/a.mp4"
    Path("raw").write_bytes(bytes(2 * 64 * 48))
    for arguments in (["-o", url], ["--serve", url], ["-o-", f"--bad-pixels={url}"]):
        outcome = run_stream("raw", "--size=64x48", *arguments)
        assert outcome.refused()
        assert "hunter2" not in outcome.err
    for arguments in (["raw", url], ["raw", "--fps", url]):
        with pytest.raises(SystemExit):
            run_stream(*arguments)
        assert f"rtsp://{server.host}" in capfd.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["raw"]


def test_the_url_may_come_from_a_file_or_the_environment(run_stream, server, monkeypatch):
    monkeypatch.delenv("IRSR_URL", raising=False)
    assert run_stream("-o-").refused("--url-file", "IRSR_URL")
    monkeypatch.setenv("IRSR_URL", f"{server.url}?key=from-environment")
    Path("url").write_text(f"{server.url}?key=from-file\r\n")
    for arguments, key in ([], "from-environment"), (["--url-file=url"], "from-file"):
        outcome = run_stream(*arguments, "-o-")
        assert outcome.refused(server.host)
        assert key not in outcome.err
        assert f"?key={key} RTSP" in server.requests[-1]
    Path("url").write_text("hunter2")
    assert run_stream("--url-file=url", "-o-").err.startswith("irsr: url must hold one URL")
