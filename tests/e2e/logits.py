"""Compares a model's predictions under Outrigger with stock's."""

import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from running import rig, run

# English that every machine with Python has.
PROSE = " ".join(" ".join(topics[name].split()) for name in ("execmodel", "objects", "types"))
# The KL divergence from stock that rounding may cause.
BOUND = 0.002


def read_log_probabilities(path):
    """Reads what llama-perplexity saves: for each token, a scale, a floor and 16-bit steps."""
    n_context, n_vocabulary, n_chunks = np.fromfile(path, "<i4", 3, offset=8).tolist()
    rows = np.fromfile(path, "<u2", offset=20 + 4 * n_context * n_chunks)
    rows = rows.reshape(n_chunks * (n_context // 2 - 1), -1)
    scale, floor = rows[:, :4].copy().view("<f4").T
    return rows[:, 4 : 4 + n_vocabulary] * scale[:, None].astype(np.float64) + floor[:, None]


def predictions(host, model, *arguments, device=None, context=128, chunks=1, env=None):
    """Log probabilities for the second half of each chunk, and the result of the run."""
    with tempfile.TemporaryDirectory() as folder:
        text, saved = Path(folder, "text"), Path(folder, "logits")
        # The host's tokeniser takes quadratic time, so it gets little more than will be used.
        text.write_text(PROSE[: 8 * context * max(chunks, 2)])
        command = [host / "llama-perplexity", "-m", model, "-f", text, "-c", context, "-b", context]
        command += ["--chunks", chunks, "--kl-divergence-base", saved, "--no-warmup", *arguments]
        result = rig(*command, device=device, env=env) if device else run(*command)
        return read_log_probabilities(saved), result


def normalised(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def divergences(base, other):
    """For each row. Even log probabilities need normalising, as the file's floor lifts some."""
    base, other = normalised(base), normalised(other)
    return (np.exp(base) * (base - other)).sum(axis=1)


def mean_divergence(base, other):
    return float(divergences(base, other).mean())


def expect_stock_predictions(host, model, *arguments, device="cpu", env=None):
    stock, _ = predictions(host, model, *arguments)
    poison = {"OUTRIGGER_POISON": "1"} | (env or {})
    ours, result = predictions(host, model, *arguments, device=device, env=poison)
    assert mean_divergence(stock, ours) <= BOUND
    return result
