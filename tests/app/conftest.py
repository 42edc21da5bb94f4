import pytest

pytest.importorskip("nicegui")
