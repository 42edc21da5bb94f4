from pathlib import Path

import pytest
from matplotlib.image import imread

from priorid.report import demo


@pytest.mark.slow
def test_the_demo_tabulates_and_draws_an_example(priorid, log, monkeypatch):
    monkeypatch.setattr(demo, "PAPER_EXAMPLES", demo.PAPER_EXAMPLES[::2])  # The second is long.
    first, _ = priorid("demo --json").json["tables"]["Free-run fit, %"]
    assert first["DWO"] > 85 and first["linear ARX"] > first["paper's DWO"] == 90.8
    assert imread("priorid-demo.png").std() > 0.05


def test_the_demo_refuses_a_format_that_it_cannot_draw(priorid, log):
    outcome = priorid("demo -o demo.docx")
    assert outcome.code == 2 and ".png" in outcome.err and not Path("demo.docx").exists()
