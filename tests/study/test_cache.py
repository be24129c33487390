import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fec_lib.study import cache
from fec_lib.study.cache import Cache
from fec_lib.study.commands.cli import main


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    """An empty cache, over a stand-in for the library's source."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "LIBRARY", tmp_path / "library")
    return tmp_path / "library"


def never():
    raise AssertionError("should have been found in the cache")


@pytest.mark.parametrize("rows", [0, 3, 3000])
def test_a_result_comes_back_as_it_went_in(rows):
    value = {"c": np.random.default_rng(0).random((rows, 500)), "f": np.asfortranarray(np.eye(3)[:2]), "s": "é"}
    _, seconds = Cache()("scenes.step", 1, lambda: value)
    again = Cache()
    found, found_seconds = again("scenes.step", 1, never)
    np.testing.assert_equal(found, value)
    assert found["c"].flags.aligned and found["f"].flags.f_contiguous
    assert list(again.stages.values()) == [{"step": "scenes.step", "seconds": seconds, "cached": True}]
    assert found_seconds == seconds
    found["c"][:] = -1
    np.testing.assert_equal(Cache()("scenes.step", 1, never)[0], value)


def test_steps_and_keys_are_kept_apart():
    asked = [("scenes.a", 1), ("scenes.b", 1), ("scenes.a", np.zeros(2)), ("scenes.a", np.zeros(3))]
    assert [Cache()(step, key, lambda i=i: i)[0] for i, (step, key) in enumerate(asked)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("edited", "recomputed"),
    [
        ("scenes/baselines/llc.py", True),
        ("study/experiments/methods.py", True),
        ("parallel.py", True),
        ("study/any_new_file.py", True),
        ("scenes/plots/gallery.py", False),
        ("lidar/terrain.py", False),
        ("study/report/site.py", False),
    ],
)
def test_only_the_algorithms_source_counts(library, edited, recomputed):
    (library / edited).parent.mkdir(parents=True)
    (library / edited).write_text("x = 1")
    Cache()("scenes.step", 1, lambda: "old")
    (library / edited).write_text("x = 2")
    assert Cache()("scenes.step", 1, lambda: "new")[0] == ("new" if recomputed else "old")


def test_another_library_version_recomputes(monkeypatch):
    Cache()("scenes.step", 1, lambda: "old")
    monkeypatch.setattr(cache, "versions", lambda: {"numpy": "0"})
    assert Cache()("scenes.step", 1, lambda: "new")[0] == "new"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"\x01" + b[-8:]])
def test_a_damaged_entry_is_recomputed(damage):
    Cache()("lidar.step", 1, lambda: np.zeros(1000))
    [entry] = cache.cache_folder().glob("steps/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert Cache()("lidar.step", 1, lambda: "fresh")[0] == "fresh"
    assert Cache()("lidar.step", 1, never)[0] == "fresh"


def test_an_interrupted_write_leaves_nothing(monkeypatch):
    def interrupt(file):
        raise KeyboardInterrupt

    monkeypatch.setattr(cache, "checksum", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Cache()("lidar.step", 1, lambda: np.zeros(1000))
    assert cache.cache_size() == 0


def test_runs_can_share_the_cache():
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda i: Cache()("lidar.step", i // 8, lambda: np.full(100_000, i // 8))[0].sum(), range(32))
    assert list(sums) == [100_000 * (i // 8) for i in range(32)]


def test_the_command_shows_the_size_and_clears(capsys):
    Cache()("lidar.step", 1, lambda: np.zeros(250_000))
    assert main(["cache"]) == 0 and "2.0 MB" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0 and "0.0 MB" in capsys.readouterr().out
    assert Cache()("lidar.step", 1, lambda: "fresh")[0] == "fresh"


def test_the_entries_used_longest_ago_make_room(monkeypatch):
    monkeypatch.setenv("FEC_STUDY_CACHE_GB", "0.0025")
    for key in (1, 2, 1, 3):
        Cache()("lidar.step", key, lambda: np.zeros(125_000))
        time.sleep(0.02)  # File times are coarse.
    Cache()("lidar.step", "too large", lambda: np.zeros(500_000))
    assert 2e6 < cache.cache_size() < 2.5e6
    Cache()("lidar.step", 1, never), Cache()("lidar.step", 3, never)


def test_the_order_of_a_keys_fields_does_not_matter():
    Cache()("lidar.step", {"a": 1, "b": 2}, lambda: "first")
    assert Cache()("lidar.step", {"b": 2, "a": 1}, never)[0] == "first"
