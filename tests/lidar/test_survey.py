"""Tiles in company: cut from one place, or from places that have nothing to do with each other."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from fec_lib import InputError, label_points
from fec_lib.lidar import survey
from fec_lib.lidar.recipes import RECIPES
from fec_lib.study.demo.towns import simulate_town
from tests.lidar.scenery import as_las, moved

QUICK = RECIPES["improved"].override(boost_rounds=2, clusters=20)
TOWN = simulate_town(seed=5, plots=3, density=3)
EAST, NORTH = (TOWN.xyz - TOWN.xyz.min(axis=0)).T[:2]


@pytest.fixture(scope="module")
def alone():
    return label_points(TOWN, recipe=QUICK)


@pytest.fixture
def together(tmp_path):
    """Label some `LasData` as files: the labels of those that were written, and every outcome, by name."""

    def run(tiles, **options):
        for name, las in tiles.items():
            las.write(tmp_path / f"{name}.las")
        paths, written = [tmp_path / f"{name}.las" for name in tiles], {}
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        outcomes = survey.label_tiles(paths, written.__setitem__, scratch, QUICK, **options)
        outcomes = {outcome.path.stem: outcome for outcome in outcomes}
        return {path.stem: labels.classes for path, labels in written.items()}, outcomes

    return run


def cut(side):
    place = (EAST // side * 100 + NORTH // side).astype(int)
    return {str(number): place == number for number in np.unique(place)}


@pytest.mark.parametrize(("parcel", "agreement"), [(10**7, 1), (1, 0.995)], ids=["as one", "tile by tile"])
def test_a_tile_cut_in_four_keeps_its_labels(together, alone, monkeypatch, parcel, agreement):
    monkeypatch.setattr(survey, "_PARCEL", parcel)
    parts = cut(37)  # through the houses in the middle
    found, outcomes = together({name: TOWN[rows] for name, rows in parts.items()})
    assert np.concatenate([found[name] == alone[rows] for name, rows in parts.items()]).mean() >= agreement
    assert {len(outcome.group) for outcome in outcomes.values()} == {4}


@pytest.mark.parametrize("epsg", [32628, None])
def test_tiles_smaller_than_a_roof_are_described_once(together, monkeypatch, epsg):
    sizes, describe = [], survey.describe
    monkeypatch.setattr(survey, "describe", lambda *a, **k: sizes.append(k["own"]) or describe(*a, **k))
    town = moved(TOWN, (0, 0, 0), epsg)
    together({name: town[rows] for name, rows in cut(8).items()})
    assert sizes == [len(EAST)]


def test_an_overlapping_strip_at_another_height_spoils_nothing(together):
    strips = {"low": TOWN[NORTH < 44], "high": moved(simulate_town(seed=5, plots=3, density=4), (0, 0, 0.3))}
    strips["high"] = strips["high"][strips["high"].y > TOWN.y.min() + 28]
    found, outcomes = together(strips)
    for name, strip in strips.items():
        assert np.mean(found[name] == label_points(strip, recipe=QUICK)) > 0.97
    assert len(outcomes["low"].group) == 2


@pytest.mark.parametrize(
    ("shift", "epsg"),
    [((-40, -40, -10), None), ((72, 0, 40), None), ((100, 0, 0), None), ((0, 0, 0), 32628), ((72, 0, 45), 32628)],
    ids=["overlapping site", "abutting site", "nearby site", "second version", "other datum"],
)
def test_unrelated_files_do_not_see_each_other(together, alone, shift, epsg):
    found, outcomes = together({"ours": moved(TOWN, (0, 0, 0), epsg), "theirs": moved(TOWN, shift, epsg)})
    assert np.mean(found["ours"] == alone) > 0.999
    assert [len(outcome.group) for outcome in outcomes.values()] == [1, 1]


def test_a_neighbour_of_another_density_spoils_nothing(together):
    flat = {"slope": 0, "hills": 0}
    dense = moved(simulate_town(seed=1, plots=2, density=15, **flat), (-68, 0, 0))
    sparse = simulate_town(seed=2, plots=8, density=0.4, **flat)
    found, outcomes = together({"dense": dense, "sparse": sparse})
    assert len(outcomes["dense"].group) == 2
    for name, las in {"dense": dense, "sparse": sparse}.items():
        assert np.mean(found[name] == label_points(las, recipe=QUICK)) > 0.95


@pytest.mark.parametrize("step", ["read_tile", "describe", "label_by_vote"])
def test_a_tile_that_runs_out_of_memory_leaves_the_others_to_finish(together, monkeypatch, step):
    tiles = {"west": TOWN[EAST < 20], "large": TOWN[(EAST >= 20) & (EAST < 60)], "east": TOWN[EAST >= 60]}
    works, large = getattr(survey, step), len(tiles["large"].points)

    def starved(first, *arguments, **options):
        if step == "read_tile":
            too_large = first.stem == "large"
        else:
            too_large = (options["own"] if step == "describe" else len(first.row)) >= large
        if too_large:
            raise MemoryError
        return works(first, *arguments, **options)

    monkeypatch.setattr(survey, step, starved)
    if step == "label_by_vote":
        monkeypatch.setattr(survey, "_PARCEL", 1)
    found, outcomes = together(tiles)
    assert set(found) == {"west", "east"}
    assert "large.las: out of memory" in outcomes["large"].error


def test_a_tile_without_the_ground_that_is_to_be_kept_is_told_so(together):
    found, outcomes = together({"raw": as_las(TOWN.xyz)}, keep=[2])
    assert 2 not in found["raw"]
    assert "no class 2" in outcomes["raw"].notes[-1]


def test_bad_options_stop_the_run_before_any_tile_is_written(together, tmp_path):
    with pytest.raises(InputError, match="class to keep"):
        together({"town": TOWN}, keep=[300])
    with pytest.raises(InputError, match="no such file"):
        together({"town": TOWN}, examples=tmp_path / "lost.gpkg")


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["mixed_density", "offset_strips", "unrelated_sites"])
def test_real_company_only_helps(shared, tmp_path, folder):
    paths, written = sorted((shared / "data/faults/lidar" / folder).iterdir()), {}
    list(survey.label_tiles(paths, written.__setitem__, tmp_path, RECIPES["improved"]))
    for path in paths:
        assert np.mean(written[path].classes == label_points(path)) >= 0.95
