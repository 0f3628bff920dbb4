"""The cache of downloads and models, which several checkouts may fill at once."""

import hashlib
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import hub
from cache import Unavailable, making


def test_two_makers_of_one_file_take_turns(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTRIGGER_CACHE", str(tmp_path))
    path = tmp_path / "models" / "model.gguf"

    def make_again():
        with making(path) as partial:
            found = path.read_text()
            partial.write_text("second")
        return found

    with ThreadPoolExecutor(1) as pool:
        with making(path) as partial:
            partial.write_text("first")
            other = pool.submit(make_again)
            wait([other], timeout=0.1)
        assert other.result() == "first"
    assert [each.read_text() for each in path.parent.iterdir()] == ["second"]


def test_a_model_is_held_to_its_checksum(tmp_path, monkeypatch):
    """A file of a pinned commit that is in huggingface_hub's cache needs no network."""
    monkeypatch.setenv("OUTRIGGER_CACHE", str(tmp_path))
    commit, digest = "a" * 40, hashlib.sha256(b"weights").hexdigest()
    path = tmp_path / "hub" / "models--some--model" / "snapshots" / commit / "model.safetensors"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"weights")
    repository = hub.Repository("some/model", commit, digest)
    assert repository.weights_file() == path

    path.write_bytes(b"damaged")
    with pytest.raises(Unavailable, match=f"has SHA-256 .*, not {digest}"):
        repository.weights_file()
    assert not path.exists()
