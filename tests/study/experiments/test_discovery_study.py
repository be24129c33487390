import shutil

import pandas as pd
import pytest
from PIL import Image

from fec_lib import InputError
from fec_lib.study.commands.cli import main
from fec_lib.study.demo import demo_scenes
from fec_lib.study.experiments.discovery_study import DiscoveryStudy


def fill(folder, photos):
    folder.mkdir(parents=True)
    for photo in photos:
        shutil.copy(photo, folder)
    return folder


def demo(name):
    return sorted(demo_scenes().glob(f"*/{name}/*"))


def study(tmp_path, data, against, **given):
    return DiscoveryStudy({"data": str(data), "against": str(against), "out": str(tmp_path / "out")} | given)


def test_each_picture_counts_once_and_for_the_inner_folder(tmp_path):
    inner = fill(tmp_path / "all/harbour", demo("harbour")[:9])
    other = fill(tmp_path / "all/rest", [*demo("street")[:10], demo("harbour")[0]])
    (inner / "broken.jpg").touch()
    found = study(tmp_path, inner, inner.parent)
    assert (len(found.photos), len(found.others)) == (9, 10) and {photo.parent for photo in found.others} == {other}
    name = demo("harbour")[0].name
    reasons = {"harbour/broken.jpg": "empty file", f"all/rest/{name}": f"copy of harbour/{name}"}
    assert dict(found.left_out.to_numpy()) == reasons
    assert {photo.parent for photo in study(tmp_path / "again", inner.parent, inner).photos} == {other}


def test_folders_that_do_not_differ_confirm_nothing(tmp_path):
    photos = demo("harbour")
    halves = fill(tmp_path / "a", photos[::2]), fill(tmp_path / "b", photos[1::2])
    found = study(tmp_path, *halves, elements=5, seeds_per_class=300)
    assert found.check().confirmed.tolist() == 5 * ["no"]
    assert not set(found.elements.members.photos.values()) & set(found.photos[::4])


def test_bad_input_is_named_before_anything_is_written(tmp_path):
    a, b = fill(tmp_path / "a", demo("harbour")[:8]), fill(tmp_path / "b", demo("street")[:8])
    few, copies = fill(tmp_path / "few", demo("street")[:3]), fill(tmp_path / "copies", demo("harbour")[:8])
    for data, against, given, cause in [
        (a, tmp_path / "absent", {}, "absent: no such folder"),
        (a, a / "../a", {}, "from itself"),
        (few, b, {}, "at least 8 photos, and found 3"),
        (a, copies, {}, "photos of its own, and found 0"),
        (a, "", {}, "set both"),
        (a, b, {"elements": 0}, "elements must be"),
        (a, b, {"out": str(b / "report")}, "inside the photo folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            study(tmp_path, data, against, **given)
    assert not (tmp_path / "out").exists() and not (b / "report").exists()


@pytest.mark.slow
def test_the_command_writes_a_page_and_its_detections(tmp_path, browse):
    data, out = fill(tmp_path / "=<b>港", demo("harbour")), tmp_path / "out"
    against = fill(tmp_path / "rest", demo("street") + demo("kitchen"))
    assert main(["discover", str(data), "--against", str(against), "--out", str(out), "-p", "elements", "4"]) == 0
    text = browse(out)[out / "index.html"]["text"]
    assert "Elements of =<b>港 that unseen photos confirm" in text and str(tmp_path) not in text
    assert pd.read_csv(out / "tables/elements.csv").confirmed[:2].tolist() == ["yes", "yes"]
    found = pd.read_csv(out / "detections.csv")
    assert set(found.part) == {0, 1, 2, 3} and set(found["class"]) == {"'=<b>港"}
    width, height = Image.open(tmp_path / found.photo[0].removeprefix("'")).size
    assert width / 2 < found.right.max() <= width and found.bottom.max() <= height
