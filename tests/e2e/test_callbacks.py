"""Programs that watch a graph through an evaluation callback, which cuts it into pieces."""

import re

import gguf
import numpy as np
import pytest

from commands import PROMPT
from drivers import POISON, error_of, watched
from running import run

LARGEST_F16 = 65504


def printed_nodes(result):
    """Each node's name and op, and the values at its corners."""
    parts = re.split(r"^\w*cb_eval: +(.*?) = \(\w+\) +(\w+)\(.*$", result.out, flags=re.M)[1:]
    values = [re.findall(r"-?(?:\d+\.\d+|inf|nan)", part.split("sum")[0]) for part in parts[2::3]]
    return list(
        zip(parts[::3], parts[1::3], [np.array(each, float) for each in values], strict=True)
    )


def expect_stock_nodes(driver, host, model, *arguments):
    command = [host / "llama-eval-callback", "-m", model, "-p", PROMPT[:8], "-t", 1, *arguments]
    stock = printed_nodes(run(*command, env=watched()))
    ours = printed_nodes(driver.run(*command, env=watched() | POISON))
    assert [node[:2] for node in ours] == [node[:2] for node in stock] and len(stock) > 60
    for (name, op, expected), (_, _, found) in zip(stock, ours, strict=True):
        finite = np.isfinite(expected)
        assert np.array_equal(expected[~finite], found[~finite]), (name, op)
        assert error_of(expected[finite], found[finite]) <= 1e-4, (name, op)
    return stock


@pytest.mark.parametrize("attention", ["on", "off"])
def test_every_node_is_shown_with_stocks_values(driver, llama_9222, tiny, attention):
    expect_stock_nodes(driver, llama_9222, tiny, "-fa", attention)


def test_no_node_overflows(driver, llama_9222, model_of):
    stock = expect_stock_nodes(driver, llama_9222, model_of("loud-products"), "-fa", "off")
    largest = {name: np.abs(values).max() for name, _, values in stock}
    assert min(largest["kq-0"], largest["ffn_out-0"], largest["l_out-1"]) > LARGEST_F16


@pytest.mark.parametrize("name", ["twin", "mixture"])
def test_an_importance_matrix(driver, llama_9222, model_of, tmp_path, name):
    (tmp_path / "text").write_text(PROMPT[:400])

    def statistics(runner, **more):
        options = ["-f", tmp_path / "text", "-c", 32, "-b", 64, "--chunks", 4, "--process-output"]
        path = tmp_path / "imatrix.gguf"
        runner(
            llama_9222 / "llama-imatrix",
            "-m",
            model_of(name),
            *options,
            "-o",
            path,
            "-t",
            1,
            **more,
        )
        return {each.name: np.array(each.data) for each in gguf.GGUFReader(path).tensors}

    stock = statistics(run)
    ours = statistics(driver.run, env=POISON)
    assert list(ours) == list(stock) and any("ffn_gate" in each for each in stock)
    for each, expected in stock.items():
        assert error_of(expected, ours[each]) <= (0 if each.endswith(".counts") else 1e-5), each
