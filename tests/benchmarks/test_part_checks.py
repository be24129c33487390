from dataclasses import replace

import numpy as np
import pytest

from benchmarks.part_checks import occlusion, part_checks, unknown_class_auroc
from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.toys import trained_on_stripes
from fec_lib.study.demo import demo_scenes


def test_hiding_the_one_place_with_evidence_costs_far_more():
    model, (across, _) = trained_on_stripes()
    photo = np.random.default_rng(0).integers(90, 120, (96, 96), np.uint8)
    photo[:40, :40] = across[:40, :40]
    hottest, other = occlusion(model, [photo], ["across"])
    assert hottest > 2 * abs(other)


@pytest.mark.slow
def test_unknown_classes_score_lower_unless_their_photos_are_known_ones():
    demo = load_dataset(demo_scenes(), photos_per_class=30)
    assert unknown_class_auroc(demo, "hog") > 0.65
    assert unknown_class_auroc(replace(demo, test=len(demo.test) * demo.test[:1]), "hog") == 0.5


@pytest.mark.slow
def test_the_table_has_a_row_for_each_check_that_the_data_allows(tmp_path):
    assert part_checks(tmp_path).empty
    (tmp_path / "scenes").mkdir()
    (tmp_path / "scenes/places40").symlink_to(demo_scenes())
    ((check, name, features, value, _),) = part_checks(tmp_path).to_numpy()
    assert (check, name, features) == ("Calibration error, points", "places40", "HOG") and 0 < value < 10
