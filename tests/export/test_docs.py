import ast
import json
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from irsr.cli.main import parser
from irsr.runtime import DEFAULT_BUNDLE, Bundle
from irsr.runtime.io.images import write_frames
from irsr.runtime.streaming.layouts import PRESETS
from tests.board.conftest import board, wheel_cache  # noqa: F401 (fixtures)
from tests.export.graphs import export, small_upscaler
from tests.frames import scene
from tests.standin.sysfs import SENSORS, write_tree

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# That page's examples build on each other, and have a test of their own.
TEXT = "\n".join(page.read_text() for page in PAGES if page.name != "extending.md")


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", TEXT, re.S), ids=len)
def test_python_examples_run(example):
    exec(example, {"frame": scene()})


def test_every_name_in_the_python_reference_exists():
    names = re.findall(r"`(irsr\.[\w.]+)", (ROOT / "docs/python.md").read_text())
    assert len(names) > 15
    assert all(pkgutil.resolve_name(name) for name in names)


def test_every_message_on_the_troubleshooting_page_is_in_the_source():
    files = [
        path
        for path in ROOT.glob("[a-z]*/**/*.py")
        if path.parts[len(ROOT.parts)] not in ("tests", "build")
    ]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text())))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    page = (ROOT / "docs/troubleshooting.md").read_text().split("## With no message")[0]
    keys = re.findall(r"`(.*?)`", " ".join(re.findall(r"^\| (`.*?) \|", page, re.M)))
    assert len(keys) > 30
    assert [key for key in keys if key not in texts] == []


def commands(text):
    """Each as the program's name, which on a board is a path, and its arguments."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    lines = re.findall(
        r"(?:^ *(?:uv run )?|\| |-m )((?:\S+/)?irsr(?:\.cli)? [^|\n]*)", blocks, re.M
    )
    return [shlex.split(line, comments=True) for line in lines]


def test_every_command_has_an_example_that_parses():
    assert len(commands(TEXT)) > 30
    shown = {parser().parse_args(arguments).command for _, *arguments in commands(TEXT)}
    assert shown == set(re.findall(r"^    (\w+) ", parser().format_help(), re.M))


# They need a download or several processes, or never end. Other tests run their like.
NOT_HERE = re.compile(r"\.pt\b|runs/big|demo --serve")


def with_stand_ins(arguments):
    """A file for a camera, the loopback board for the user's, a free port, and less work."""
    given = parser().parse_args(arguments)
    if given.command == "stream" and arguments[1] in ("/dev/video0", "-"):
        size = PRESETS[given.preset].size if given.preset else map(int, given.size.split("x"))
        Path("camera").write_bytes(scene(*size).tobytes() * 2)
        arguments = ["stream", "camera", *arguments[2:], *["--serve=0"] * bool(given.serve)]
    if given.command == "bench" and given.meter:
        windows = json.loads(Path(given.models[0]).read_text())["rows"][0]["windows"]
        times = np.linspace(windows["idle"][0], windows["loaded"][1], 500)
        given.meter.write_text("time,power (W)\n" + "".join(f"{t:.4f},2\n" for t in times))
    shortened = {
        "train": ["--steps=2"],
        "build": ["--size=128x96"],
        "bench": ["--duration=0.2", *["--size=128x96"] * (not getattr(given, "models", ""))],
    }
    arguments = [re.sub(r"^\w+@board$", "rock", word) for word in arguments]
    return arguments + shortened.get(given.command, [])


@pytest.mark.parametrize(
    "names",
    ["README", "upscaling", "streaming", "bursts", "building", "training", "board benchmarking"],
)
def test_command_examples_run(irsr, tmp_path, monkeypatch, request, sysroot, names):
    text = "".join(
        page.read_text() for name in names.split() for page in PAGES if page.stem == name
    )
    monkeypatch.chdir(tmp_path)
    if "@board" in text:
        rock, save = request.getfixturevalue("board"), Bundle.save
        write_tree(sysroot, SENSORS)
        monkeypatch.setattr(Bundle, "save", lambda new, path: save(rock.npu.register(new), path))
        monkeypatch.chdir(rock.home)
        shutil.copy(rock.npu.library, ".")
    for name in ("frame", "frames/a", "other-frames/a", "bursts/a/0", "bursts/a/1"):
        write_frames(Path(f"{name}.tiff"), [scene()])
    for name in ("my", "a", "b"):
        shutil.copy(DEFAULT_BUNDLE, f"{name}.irsr")
    export(
        small_upscaler(), (1, 1, 16, 16), Path("their.onnx"), dynamic_axes={"x": {2: "h", 3: "w"}}
    )
    assert irsr("stream", "frames", "-o", "flight.mp4").status == 0

    assert commands(text)
    for program, *arguments in commands(text):
        if program.startswith("~"):
            done = rock.run(program.replace("~", str(rock.home)), *with_stand_ins(arguments))
            assert done.returncode == 0, (arguments, done.stderr)
        elif not NOT_HERE.search(" ".join(arguments)):
            outcome = irsr(*with_stand_ins(arguments))
            assert outcome.status == 0, (arguments, outcome.out[-2000:], outcome.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("`", "") for heading in headings
            ]
