"""The manual is true: its examples run, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

import priorid
from priorid.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These pages make the files that their commands read. Others show commands on the reader's files.
WITH_COMMANDS = {"tutorial.md", "command-line.md", "step-test.md"}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """A fresh module, in a folder that has only the examples."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    yield vars(module)
    plt.close("all")


@each_page
@pytest.mark.slow
def test_examples_run(page, namespace):
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # For true tracebacks.
            exec(compile(lines_before + code, page, "exec"), namespace)
        elif language == "sh" and page.name in WITH_COMMANDS:
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("priorid "):
                    main(shlex.split(line, comments=True)[1:])


@each_page
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(priorid.__all__) - set(re.findall(r"`(\w+)", page)) == set()
