import re
import shlex
import shutil
from pathlib import Path

import pytest

from irsr.cli.main import parser
from irsr.runtime import DEFAULT_BUNDLE
from irsr.runtime.images import write_frames
from tests.export.graphs import export, small_upscaler
from tests.frames import scene

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", TEXT, re.S), ids=len)
def test_python_examples_run(example):
    exec(example, {"frame": scene()})


def commands(text):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    lines = re.findall(r"(?:^ *(?:uv run |\S+/)?|\| |-m )irsr(?:\.cli)? ([^|\n]*)", blocks, re.M)
    return [shlex.split(line, comments=True) for line in lines]


def test_command_examples_parse():
    assert len(commands(TEXT)) > 30
    for command in commands(TEXT):
        parser().parse_args(command)


# These need a board, a camera or a download, or take minutes. Other tests run their like.
NOT_HERE = re.compile(r"^(demo|bench|deploy|doctor)|/dev/video|--live|\.pt|runs/big")


@pytest.mark.parametrize("page", ["upscaling", "streaming", "bursts", "building", "training"])
def test_command_examples_run(irsr, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    for name in ("frame", "frames/a", "other-frames/a", "bursts/a/0", "bursts/a/1"):
        write_frames(Path(f"{name}.tiff"), [scene()])
    shutil.copy(DEFAULT_BUNDLE, "my.irsr")
    export(small_upscaler(), (1, 1, 16, 16), Path("their.onnx"), dynamic_axes={"x": [2, 3]})
    assert irsr("stream", "frames", "-o", "flight.mp4").status == 0
    for command in commands((ROOT / f"docs/{page}.md").read_text()):
        if not NOT_HERE.search(" ".join(command)):
            shortened = {"train": ["--steps=2"], "build": ["--size=128x96"]}.get(command[0], [])
            outcome = irsr(*command, *shortened)
            assert outcome.status == 0, (command, outcome.err)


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
