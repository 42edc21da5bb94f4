"""Run pages of the manual, and renew their pictures and printed output.

    python docs/refresh.py README.md docs/cases/*.md

A ``text`` block right after a ``python`` block holds what that code prints. A PNG file that the
code saves replaces the picture of that name on the page.
"""

import io
import re
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
EXAMPLE = re.compile(r"^(```python\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)


def refresh(page: Path) -> None:
    names = {"__name__": "__main__"}

    def run(example: re.Match[str]) -> str:
        block, code, shown = example.groups()
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page, "exec"), names)
        return block + (f"\n```text\n{printed.getvalue()}```\n" if shown else "")

    with TemporaryDirectory() as folder, chdir(folder):
        Path("examples").symlink_to(EXAMPLES)
        text = EXAMPLE.sub(run, page.read_text(encoding="utf-8"))
        for link in re.findall(r"!\[.*?\]\((.*?\.png)\)", text):
            if (drawn := Path(Path(link).name)).exists():
                small = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
                small.save(page.parent / link, optimize=True)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    matplotlib.use("agg")
    for path in sys.argv[1:]:
        refresh(Path(path).resolve())
