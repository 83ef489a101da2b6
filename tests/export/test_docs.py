import re
import shlex
from pathlib import Path

import pytest

from irsr.cli.main import parser
from tests.frames import scene

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", TEXT, re.S), ids=len)
def test_python_examples_run(example):
    exec(example, {"frame": scene()})


def test_command_examples_parse():
    commands = re.findall(
        r"(?:^ *(?:uv run |\S+/)?|\| |-m )irsr(?:\.cli)? ([^|\n]*)", "".join(re.findall(r"```sh\n(.*?)```", TEXT, re.S)), re.M
    )
    assert len(commands) > 15
    for command in commands:
        parser().parse_args(shlex.split(command, comments=True))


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
