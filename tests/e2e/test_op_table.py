"""docs/ops.md says what the drivers accept today."""

import pytest

import op_table
from cache import Unavailable


def test_the_table_is_current_whatever_the_settings(monkeypatch):
    monkeypatch.setenv("RKNPU_HYBRID", "CPU_STANDARD")
    monkeypatch.setenv("OUTRIGGER_LIMITS", "no such clamp")
    try:
        page = op_table.current_page()
    except Unavailable as error:
        pytest.skip(f"a driver has no device: {error}")
    assert "| MUL_MAT | yes |" in page
    assert op_table.PAGE.read_text() == page, "run `make op-table`"


def test_an_op_without_a_probe_is_noticed(monkeypatch):
    monkeypatch.delitem(op_table.OPS, "SOFT_MAX")
    with pytest.raises(ValueError, match="disagree about SOFT_MAX"):
        op_table.tables()
