import numpy as np
import pytest

from fec_lib.scenes.discovery import discover, discovery_recipe, overlap
from fec_lib.study.demo import demo_scenes
from fec_lib.study.demo.scenes import planted_boxes


@pytest.fixture(scope="module")
def elements():
    photos = sorted(demo_scenes().glob("train/*/*"))
    return discover(photos[:30], photos[30::2], discovery_recipe(parts_per_class=6))


@pytest.fixture(scope="module")
def found(elements):
    """[new harbours, elements] scores and boxes, and the boxes planted in each of those photos."""
    photos = sorted(demo_scenes().glob("test/harbour/*"))
    scores, boxes = map(np.array, zip(*map(elements.encoder.detect, photos)))
    return scores, boxes, [planted_boxes(demo_scenes())[photo] for photo in photos]


def test_the_first_elements_find_both_planted_parts_in_new_photos(found):
    _, boxes, planted = found
    hit = [overlap(own[:, None], first[None, :3]).max(1) > 0.3 for own, first in zip(planted, boxes)]
    assert np.concatenate(hit).mean() > 0.75
    assert np.mean([both.all() for both in hit if len(both) == 2]) > 0.5


def test_elements_are_large_and_fire_in_different_places(elements, found):
    _, boxes, _ = found
    assert (boxes[..., 3] - boxes[..., 1]).min() > 0.25
    same_place = (overlap(boxes[:, :, None], boxes[:, None]) > 0.5).mean(0)
    assert same_place[~np.eye(6, dtype=bool)].max() < 0.5
    assert {photo.parent.name for photo in elements.members.photos.values()} == {"harbour"}
