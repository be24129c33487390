import shutil

import laspy
from PIL import Image

from fec_lib.study.demo import demo_scenes, demo_towns, is_synthetic


def test_a_renamed_copy_of_the_demo_is_still_synthetic(tmp_path):
    shutil.copytree(demo_scenes() / "train", tmp_path / "holiday")
    laspy.read(demo_towns()[0]).write(tmp_path / "paris.las")
    assert is_synthetic(tmp_path / "holiday") and is_synthetic(tmp_path / "paris.las")


def test_real_data_is_real_under_any_name(tmp_path):
    (tmp_path / "synthetic_scenes/a").mkdir(parents=True)
    Image.new("RGB", (9, 9)).save(tmp_path / "synthetic_scenes/a/photo.jpg")
    laspy.create().write(tmp_path / "synthetic_town.las")
    assert not is_synthetic(tmp_path / "synthetic_scenes") and not is_synthetic(tmp_path / "synthetic_town.las")
