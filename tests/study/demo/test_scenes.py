import numpy as np
import pytest

from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.photos.decoding import read_photo
from fec_lib.study.demo import demo_scenes
from fec_lib.study.demo.scenes import HEIGHT, PARTS, WIDTH, planted_boxes, write_demo_scenes


@pytest.fixture(scope="module")
def demo():
    return load_dataset(demo_scenes())


def test_the_demo_is_a_clean_data_set_that_its_seed_fixes(demo, tmp_path):
    assert (demo.classes, len(demo.train), len(demo.test)) == (list(PARTS), 150, 150)
    assert demo.skipped == demo.duplicates == demo.warnings == []
    write_demo_scenes(tmp_path)
    assert load_dataset(tmp_path).train_fingerprint == demo.train_fingerprint


def test_the_boxes_are_where_the_ink_is(demo):
    boxes = planted_boxes(demo_scenes())
    assert set(boxes) == {*demo.train, *demo.test}
    denser = []
    for path in demo.test:
        ink = np.asarray(read_photo(path, HEIGHT).convert("L")) < 130
        for left, top, right, bottom in np.rint(boxes[path] * (WIDTH, HEIGHT, WIDTH, HEIGHT)).astype(int):
            denser.append(ink[top:bottom, left:right].mean() > ink.mean())
    assert np.mean(denser) > 0.9
