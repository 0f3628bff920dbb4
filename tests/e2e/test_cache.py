"""The cache of downloads and models, which several checkouts may fill at once."""

from concurrent.futures import ThreadPoolExecutor, wait

from cache import making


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
