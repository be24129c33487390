import cv2
import numpy as np
import pytest

from fec_lib import PartsClassifier
from fec_lib.scenes.features.straightening import Turn, have_no_up


def plan(kind, degrees, seed=0, size=(160, 160)):
    """A view from above of long "rows" or of a "grid" of plots, at any angle."""
    rng, angle = np.random.default_rng(seed), np.radians(degrees)
    y, x = np.indices(size[::-1])
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    rows, columns = np.sin(across / rng.uniform(4, 6) + rng.uniform(0, 6)), np.sin(along / 7)
    waves = np.tanh(3 * rows) + (kind == "grid") * 0.7 * np.tanh(3 * columns)
    return np.dstack([(128 + 55 * waves + rng.normal(0, 8, x.shape)).clip(0, 255).astype(np.uint8)] * 3)


def plans(degrees):
    labels = np.arange(len(degrees)) % 2
    return [plan(("rows", "grid")[label], *rest) for label, *rest in zip(labels, degrees, range(999))], labels


@pytest.mark.parametrize("kind", ["rows", "grid"])
@pytest.mark.parametrize("degrees", [0, 20, -35, 60, -80])
def test_the_main_edges_end_up_level(kind, degrees):
    photo = plan(kind, degrees, size=(200, 150))
    turn = Turn.levelling(photo)
    assert np.degrees(turn.angle) == pytest.approx(degrees, abs=3)
    assert np.degrees(Turn.levelling(turn.of(photo)[40:-40, 40:-40]).angle) == pytest.approx(0, abs=3)


@pytest.mark.parametrize("degrees", [0, 30, -44, 70, -90])
def test_a_box_in_the_turned_photo_leads_back_to_what_it_holds(degrees):
    photo = np.zeros((150, 200), np.uint8)
    photo[50:54, 128:132] = 255
    turn = Turn(np.radians(degrees), (200, 150))
    turned = turn.of(photo)
    spot = np.add(cv2.minMaxLoc(cv2.GaussianBlur(turned, (0, 0), 2))[3], 0.5)
    box = np.r_[spot - 10, spot + 10] / np.tile(turned.shape[::-1], 2)
    assert turn.back(box[None])[0] * [200, 150, 200, 150] == pytest.approx([120, 42, 140, 62], abs=1.5)


def test_a_long_photo_loses_nothing():
    strip = plan("rows", 60, size=(400, 100))
    assert np.array_equal(Turn.levelling(strip).of(strip), np.rot90(strip))


def test_only_photos_that_lie_every_which_way_are_straightened():
    at_random = np.random.default_rng(0).uniform(0, 180, 60)
    assert have_no_up(*plans(at_random), seed=0)
    assert not have_no_up(*plans(np.zeros(60)), seed=0)
    assert not have_no_up(*plans(at_random[:20]), seed=0)
    assert not have_no_up([np.zeros((40, 40), np.uint8)] * 60, np.arange(60) % 2, seed=0)
    # Here the angle is all that tells the classes apart.
    labels = np.arange(60) % 4
    assert not have_no_up([plan("rows", 45 * label, seed) for seed, label in enumerate(labels)], labels, seed=0)


def test_a_straightened_model_knows_angles_that_it_never_saw_and_keeps_that_when_saved(tmp_path):
    rng = np.random.default_rng(0)
    model = PartsClassifier(parts_per_class=4).fit(*plans(rng.uniform(0, 90, 60)))
    unseen, truth = plans(rng.uniform(110, 160, 10))
    assert model.predict(unseen).tolist() == truth.tolist()
    model.save(tmp_path / "model.npz")
    loaded = PartsClassifier.load(tmp_path / "model.npz")
    assert loaded.settings == {"straighten": "always"}
    assert np.array_equal(loaded.decision_function(unseen), model.decision_function(unseen))
    boxes = loaded.detect(unseen)[["left", "top", "right", "bottom"]]
    assert boxes.min().min() >= 0 and boxes.max().max() <= 160 and (boxes.right > boxes.left).all()
