"""Scene notebooks 1 to 4 and the sweep, as users run them."""

import csv
import re
import shutil
import subprocess
import sys
from itertools import cycle

import pandas as pd
import pytest
from PIL import ExifTags, Image

from fec_lib.files import read_json
from fec_lib.scenes.model_file import load_model
from fec_lib.study.commands.cli import main
from fec_lib.study.demo import demo_scenes
from fec_lib.study.running.notebooks import NOTEBOOKS

pytestmark = pytest.mark.slow
HOSTILE = ["<b>salle à manger", r"$\frac$ {x} & 50%", "_hidden", "=1+1", "NA"]


def scenes(data, out, **parameters):
    options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    assert main(["scenes", str(data), "--out", str(out), *options]) == 0
    return out / data.name


def papermill(name, folder, **parameters):
    options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / f"scenes/{name}.ipynb", "executed.ipynb", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def table(folder, name):
    frame = pd.read_csv(folder / f"tables/{name}.csv", keep_default_na=False)
    return frame.drop(columns="seconds", errors="ignore")


def demo_photos():
    return {folder.name: sorted(folder.iterdir()) for folder in sorted((demo_scenes() / "train").iterdir())}


def copy_demo(folder, names, sizes):
    for name, size, photos in zip(names, sizes, demo_photos().values()):
        (folder / name).mkdir(parents=True)
        for photo in photos[:size]:
            shutil.copy(photo, folder / name)
    return folder


def test_hostile_names_and_tiny_classes(tmp_path, browse, capsys):
    data = copy_demo(tmp_path / "my <i> $et", HOSTILE, [3, 20, 6, 10, 10])
    (data / "NA/<u>broken.jpg").write_text("<html>")
    shutil.copy(next((data / "=1+1").iterdir()), data / "=1+1/again.jpg")
    folder = scenes(data, tmp_path / "out")

    assert set(table(folder, "per_class")["class"]) == {*HOSTILE, "'=1+1"} - {"=1+1"}
    assert table(folder, "confusion_improved").iloc[:, 1:].sum().sum() == table(folder, "classes").test.sum()
    assert {path.name[:8] for path in folder.glob("figures/figure_*")} == {f"figure_{i}" for i in range(1, 7)}
    pages = browse(tmp_path / "out")
    for notebook in ("1_select_patches", "4_classify_scenes"):
        for text in (*HOSTILE, "NA/<u>broken.jpg", "again.jpg", f"The class {HOSTILE[0]} has only 2"):
            assert text in pages[folder / f"{notebook}.html"]["text"]
    grown = re.search(r"chose (\d+) of the same (\d+)", pages[folder / "2_train_fec.html"]["text"])
    assert int(grown[1]) >= int(grown[2]) - 2  # the function in the notebook is the library's method, up to ties

    capsys.readouterr()
    photo = next((data / HOSTILE[1]).iterdir())
    assert main(["predict", str(folder / "model.npz"), str(photo), "--explain", str(tmp_path / "why")]) == 0
    assert list(csv.reader(capsys.readouterr().out.splitlines()))[1][1] == HOSTILE[1]


def test_awkward_images_on_both_sides_of_the_split(tmp_path, shared, capsys):
    awkward, data = sorted((shared / "data/awkward/images").iterdir()), tmp_path / "photos"
    unreadable = {"truncated.jpg", "zero_bytes.jpg", "html_error.jpg", "appledouble.jpg"}
    copy_demo(data / "train", "ab", [6, 6])
    for name in ("train/awkward", "test/a"):
        (data / name).mkdir(parents=True)
    for photo in awkward:
        shutil.copy(photo, data / "train/awkward")
    shutil.copy(awkward[0].with_name("appledouble.jpg"), data / "train/awkward/._reference.jpg")
    # Test photos that are sure to be mistakes, so that they are drawn. The example class has no test photo.
    for i, size in enumerate([(1, 1), (3000, 20), (20, 3000)]):
        Image.new("RGB", size, (250, 100 * i, 0)).save(data / f"test/a/{i}.png")
    folder = scenes(data, tmp_path / "out", example_class=1)

    assert {file.rpartition("/")[2] for file in table(folder, "skipped").file} == unreadable
    assert table(folder, "classes").set_index("class").training["awkward"] == len(awkward) - len(unreadable)
    assert table(folder, "accuracy").accuracy.between(0, 100).all()

    capsys.readouterr()
    assert main(["predict", str(folder / "model.npz"), *map(str, awkward), "--explain", str(tmp_path / "why")]) == 1
    out, err = capsys.readouterr()
    assert len(out.splitlines()) - 1 == len(list((tmp_path / "why").iterdir())) == len(awkward) - len(unreadable)
    assert all(name in err for name in unreadable)


def test_the_same_seed_gives_the_same_tables_even_on_a_messy_copy(tmp_path, monkeypatch):
    lists = {"TrainImages.txt": slice(8), "TestImages.txt": slice(8, 20)}
    clean, messy = tmp_path / "clean/photos", tmp_path / "messy/photos"
    for name, part in lists.items():
        lines = {clean: [], messy: []}
        for label, photos in demo_photos().items():
            for root in lines:
                (root / "Images" / label).mkdir(parents=True, exist_ok=True)
            (messy / "Images" / label / ".DS_Store").write_text("hidden")
            for photo, suffix in zip(photos[part], cycle([".PNG", ".tif", ".webp"])):
                shutil.copy(photo, clean / "Images" / label)
                exif = Image.Exif()
                exif[ExifTags.Base.Orientation] = 6
                turned = Image.open(photo).transpose(Image.Transpose.ROTATE_90)
                turned.save(messy / "Images" / label / (photo.stem + suffix), exif=exif, lossless=True)
                lines[clean].append(f"{label}/{photo.name}\n")
                lines[messy].insert(0, f"{label}\\{photo.stem}{suffix}\r\n")
        (clean / name).write_text("".join(lines[clean]))
        (messy / name).write_text("\r\n".join(lines[messy]).strip(), encoding="utf-8-sig", newline="")

    folders = []
    for data in (clean, messy):
        monkeypatch.setenv("XDG_CACHE_HOME", str(data.parent / "cache"))  # so that everything is computed twice
        folders.append(scenes(data, data.parent / "out", seed=3))
    names = {path.stem for path in folders[0].glob("tables/*.csv")}
    assert {"accuracy", "per_class", "mistakes", "answers", "parts"} < names
    for name in names:
        first, second = (table(folder, name).drop(columns="photo", errors="ignore") for folder in folders)
        pd.testing.assert_frame_equal(first, second, obj=name)


@pytest.mark.parametrize("recipe", ["paper", "improved"])
def test_one_modified_recipe(tmp_path, recipe):
    folder = scenes(copy_demo(tmp_path / "two", "ab", [5, 5]), tmp_path / "out", recipes=recipe, parts_per_class=1)
    assert table(folder, "accuracy").method.tolist() == [recipe]
    assert f"{recipe} (modified)" in (tmp_path / "out/index.html").read_text()
    model = load_model(folder / "model.npz")
    assert model.encoder.recipe.name == recipe and len(model.part_labels) == 2


def test_a_backbones_parts_are_also_scored_alone(tmp_path):
    pytest.importorskip("torch")
    folder = scenes(copy_demo(tmp_path / "two", "ab", [6, 6]), tmp_path / "out", features="dinov2")
    assert table(folder, "accuracy").method.tolist() == [
        "paper",
        "improved",
        "paper_parts_alone",
        "improved_parts_alone",
    ]
    assert (folder / "figures/figure_1_parts_improved.jpg").exists()


def test_a_notebook_alone_under_plain_papermill(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    done = papermill("4_classify_scenes", tmp_path, out="here", photos_per_class=10, texture="false")
    assert done.returncode == 0, done.stderr
    assert table(tmp_path / "here", "accuracy").method.tolist() == ["paper", "improved"]
    assert load_model(tmp_path / "here/model.npz").encoder.recipe.texture is False

    refused = papermill("4_classify_scenes", tmp_path, out="there", part_per_class=3)
    assert refused.returncode and "InputError: unknown parameter 'part_per_class'" in refused.stderr
    assert not (tmp_path / "there").exists()


def test_the_sweep_alone_under_plain_papermill(tmp_path):
    done = papermill("sweep", tmp_path, out="here", photos_per_class=10, parameter="svm_loss", values="hinge,squares")
    assert done.returncode == 0, done.stderr
    assert table(tmp_path / "here", "sweep").svm_loss.tolist() == ["hinge", "squares"]
    assert "held-out" in read_json(tmp_path / "here/records/sweep.json")["answer"]
    assert (tmp_path / "here/figures/sweep.png").exists()
