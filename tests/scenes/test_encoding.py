"""Responses, against distances measured with plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fec_lib.scenes import patches
from fec_lib.scenes.encoding import Encoder
from fec_lib.scenes.features import windows as windows_module
from fec_lib.scenes.features.whitening import Whitening
from fec_lib.scenes.features.windows import Windows
from fec_lib.scenes.pipeline import Training
from fec_lib.scenes.recipes import RECIPES, STAGES, SceneRecipe, scene_recipe

PHOTO = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def test_depth_is_the_radius_minus_the_distance_and_inside_is_its_sign():
    recipe = scene_recipe("paper")
    features, n_even = Whitening().describe(Windows(PHOTO, recipe))
    windows = features.floats()
    mirrored = windows * np.where(np.arange(windows.shape[1]) < n_even, 1, -1)
    centres, radii = windows[:30].reshape(3, 10, -1).mean(1), np.array([0.1, 0.9, 1.0], np.float32)
    depths = radii - np.minimum(cdist(windows, centres), cdist(mirrored, centres))

    encoder = Encoder(recipe, Whitening(), centres, radii)
    assert encoder.respond(PHOTO)[0] == pytest.approx(depths, abs=1e-3)
    whole = encoder.encode(PHOTO)[:3]
    assert whole / np.linalg.norm(whole) == pytest.approx(depths.max(0) / np.linalg.norm(depths.max(0)), abs=2e-3)
    inside = Encoder(recipe.override(response="inside"), Whitening(), centres, radii).respond(PHOTO)[0]
    clear = np.abs(depths) > 1e-3
    assert 0 < inside.mean() < 1 and (inside[clear] == (depths[clear] > 0)).all()


def test_centred_patches_are_compared_by_correlation_and_a_blank_one_has_unit_length():
    plain, n_even = Whitening().describe(Windows(PHOTO, scene_recipe("paper", centred=False)))
    expected = plain.floats()
    expected[:, :n_even] -= expected[:, :n_even].mean(1, keepdims=True)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert Whitening().describe(Windows(PHOTO, RECIPES["paper"]))[0].floats() == pytest.approx(expected, abs=2e-3)
    half_blank = np.hstack([PHOTO, np.zeros_like(PHOTO)])
    assert Whitening().describe(Windows(half_blank, RECIPES["paper"]))[0].squared_lengths() == pytest.approx(1, 1e-3)


@pytest.mark.parametrize("name", list(RECIPES))
def test_training_reads_a_photo_once_while_there_is_room_and_the_result_is_the_same(name, monkeypatch):
    opened, open_photo, results = [], windows_module.open_photo, {}
    monkeypatch.setattr(windows_module, "open_photo", lambda *args: opened.append(1) or open_photo(*args))
    for room in (0, 2**30):
        monkeypatch.setattr(patches, "_KEPT_BYTES", room)
        photos = [np.roll(PHOTO, 13 * i, axis=i % 2) for i in range(4)]
        training = Training(photos, list("aabb"), scene_recipe(name, parts_per_class=3, patches_per_photo=20))
        _ = training.whitening
        opened.clear()
        results[room] = training.vectors, len(opened)
    assert (results[0][1], results[2**30][1]) == (8, 4)
    assert (results[0][0] == results[2**30][0]).all()


def test_a_stages_settings_do_not_depend_on_the_order_of_the_fields(monkeypatch):
    recipe, names = RECIPES["paper"], SceneRecipe.setting_names()
    listed = [name for settings in STAGES.values() for name in settings]
    assert len(set(listed)) == len(listed) and set(listed) <= set(names)
    before = [list(recipe.settings_up_to(stage).items()) for stage in STAGES]
    monkeypatch.setattr(SceneRecipe, "setting_names", classmethod(lambda cls: names[::-1]))
    assert [list(recipe.settings_up_to(stage).items()) for stage in STAGES] == before
    assert dict(before[-1]) == recipe.settings()
    assert "rounds" in recipe.settings_up_to("clusters") and "rounds" not in recipe.settings_up_to("patches")
