import numpy as np
import pytest
import shapely

from benchmarks.map_checks import footprint_overlap, map_checks, seams
from fec_lib.study.demo.towns import simulate_town


def test_only_what_is_near_the_cadastre_counts():
    found = np.array([shapely.box(2, 0, 12, 10), shapely.box(50, 0, 60, 10)])
    assert footprint_overlap(found, np.array([shapely.box(0, 0, 10, 10)])) == pytest.approx(100 * 80 / 120)


def test_a_town_cut_in_four_gives_the_same_map(tmp_path):
    simulate_town(seed=4, plots=3).write(tmp_path / "town.laz")  # the cuts run through the middle house
    *pixels, buildings = seams(tmp_path / "town.laz", tmp_path).values()
    assert min(pixels) >= 98
    assert buildings == 100


@pytest.mark.slow
def test_the_products_on_real_data(shared):
    values = map_checks(shared / "data").groupby("data")["value"].min()
    assert values["delft"] >= 88
    assert values["montpellier"] >= 98
    assert 90 <= values["synthetic_town_1"] <= 110
