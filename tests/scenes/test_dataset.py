import os
import shutil
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fec_lib import InputError
from fec_lib.scenes.dataset import load_dataset
from fec_lib.scenes.photos.folders import dataset_files
from fec_lib.study.cache import Cache


def save(path, number, size=(24, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    blobs = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC).save(path)


def fill(root, counts, start=0):
    names = [f"{label}/photo {i}.png" for label, count in counts.items() for i in range(count)]
    for number, name in enumerate(names, start):
        save(root / name, number)
    return names


def write_lists(folder, train, test):
    (folder / "TrainImages.txt").write_text("\n".join(train), encoding="utf-8")
    (folder / "TestImages.txt").write_text("\n".join(test), encoding="utf-8")


def names(paths):
    return [unicodedata.normalize("NFC", f"{path.parent.name}/{path.stem}").lower() for path in paths]


def split_of(dataset):
    return names(dataset.train), names(dataset.test)


def make_listed(folder):
    files = fill(folder / "Images", {"café": 15, "dining room": 15})
    test = files[::5]
    write_lists(folder, train := [name for name in files if name not in test], test)
    return train, test


@pytest.fixture
def listed(tmp_path):
    make_listed(tmp_path)
    return tmp_path


def test_unequal_classes_each_give_a_fifth(tmp_path):
    fill(tmp_path, {"bus": 25, "train": 10, "tiny": 3, "single": 1})
    dataset = load_dataset(tmp_path)
    assert (dataset.name, dataset.split, dataset.classes) == (tmp_path.name, "random", ["bus", "tiny", "train"])
    assert Counter(dataset.test_labels) == {"bus": 5, "train": 2, "tiny": 1}
    assert Counter(dataset.train_labels) == {"bus": 20, "train": 8, "tiny": 2}
    assert [path.parent.name for path in dataset.train] == list(dataset.train_labels)
    assert "The class tiny has only 2 training photos." in dataset.warnings
    assert any("single is left out" in warning for warning in dataset.warnings)
    assert load_dataset(tmp_path, seed=1).test != dataset.test


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("Train", "val"), ("training_set", "TEST")])
def test_train_and_test_folders_are_the_split(tmp_path, train, test):
    fill(tmp_path / train, {"a": 4, "b": 4, "untested": 4})
    fill(tmp_path / test, {"A": 2, "b": 3, "untrained": 2}, start=100)
    dataset = load_dataset(tmp_path)
    assert dataset.classes == ["a", "b", "untested"]
    assert list(dataset.test_labels) == list("aabbb")
    assert {path.parts[-3] for path in dataset.test} == {test}
    assert "untrained is left out" in str(dataset.warnings) and "untested has no test photos" in str(dataset.warnings)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train", "eval"),
        ("Train/images", "Test/images"),
        ("train2024", "val2024"),
        ("flowersTrain", "flowersTest/x/y"),
        ("train", "holdout"),
    ],
)
def test_wrapped_and_loosely_named_sides_are_the_split(tmp_path, train, test):
    fill(tmp_path / train, {"a": 4, "b": 4})
    fill(tmp_path / test, {"a": 2, "b": 1}, start=100)
    fill(tmp_path, {"seg_pred/seg_pred": 3}, start=200)
    dataset = load_dataset(tmp_path)
    assert (dataset.split, list(dataset.train_labels), list(dataset.test_labels)) == ("listed", [*"aaaabbbb"], [*"aab"])
    assert "The folder seg_pred is not used" in dataset.warnings[0]


@pytest.mark.parametrize("loose", ["test", "val", "test/test", "test/unknown"])
@pytest.mark.parametrize("classes", ["train", "."])
def test_a_loose_test_folder_is_named_as_unused(tmp_path, classes, loose):
    fill(tmp_path / classes, {"a": 15, "b": 15})
    fill(tmp_path, {loose: 5}, start=100)
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.split, len(dataset.train), len(dataset.test)) == (["a", "b"], "random", 24, 6)
    assert dataset.warnings == [f"The folder {loose.split('/')[0]} is not used: it holds no folders of the classes."]


def test_val_is_tested_on_where_test_has_no_labels(tmp_path):
    fill(tmp_path, {"train/a": 4, "train/b": 4, "val/a": 1, "val/b": 1, "test": 3})
    assert [path.parts[-3] for path in load_dataset(tmp_path).test] == ["val", "val"]


@pytest.mark.parametrize(
    "folders",
    [
        ["train_station", "test_track", "beach"],
        ["train_station", "test_track"],
        ["train", "bus"],
        ["valid", "invalid", "unsure"],
        ["test", "control"],
        ["train/steam", "train/diesel", "bus/red", "car"],
        ["train/red", "train/blue", "bus/red", "bus/blue", "car/red"],
        ["train_station/2019", "train_station/2020", "pier/2019", "pier/2020"],
    ],
)
def test_classes_that_sound_like_sides_stay_classes(tmp_path, folders):
    fill(tmp_path, dict.fromkeys(folders, 4))
    assert load_dataset(tmp_path).classes == sorted({folder.split("/")[0] for folder in folders})


@pytest.mark.parametrize(
    "folders",
    [
        "train/a train/b other/a other/b",
        "train/a train/b submission",
        "learn/a learn/b test/a test/b",
        "seg_fit/x/a seg_fit/x/b seg_test/x/a seg_test/x/b",
        "val/a val/b test/a test/b",
    ],
)
def test_what_may_be_a_split_or_two_classes_is_refused(tmp_path, folders):
    fill(tmp_path, dict.fromkeys(folders.split(), 4))
    with pytest.raises(InputError, match="may be a split or two classes"):
        load_dataset(tmp_path)


def test_links_that_loop_or_lead_to_another_class_change_nothing(tmp_path):
    fill(root := tmp_path / "photos", {"a": 10, "b": 10})
    fill(tmp_path, {"elsewhere": 5}, start=100)
    (root / "a/more").symlink_to(tmp_path / "elsewhere")
    clean, files = load_dataset(root), dataset_files(root)
    links = {"a/up": "..", "a/up again": "..", "a/top": tmp_path, "a/b": "../b", "b/a": "../a", "self": "."}
    for link, target in (links | {"a/more again": tmp_path / "elsewhere", "a/more/back": root}).items():
        (root / link).symlink_to(target)
    looped = load_dataset(root)
    assert (looped.classes, looped.train, looped.test, looped.duplicates) == (["a", "b"], clean.train, clean.test, [])
    assert len(files) == 25 and dataset_files(root) == files


def test_train_and_test_are_never_two_classes(tmp_path):
    fill(tmp_path, {"train": 5, "test": 5})
    with pytest.raises(InputError, match="no class folders inside; expected"):
        load_dataset(tmp_path)


def test_names_are_kept_literally(tmp_path):
    labels = ["$x$", "<b>", "=1+1", "_under", "images", "NA", "salle à manger"]
    fill(tmp_path, dict.fromkeys(labels, 3))
    assert load_dataset(tmp_path).classes == labels


def test_unreadable_files_are_named_and_change_no_split(tmp_path):
    fill(tmp_path, {"a": 10, "b": 10})
    clean = load_dataset(tmp_path)
    (tmp_path / "a/empty.jpg").touch()
    (tmp_path / "a/page.jpg").write_text("<html>")
    (tmp_path / "b/link.jpg").symlink_to("nowhere")
    (tmp_path / "b/loop").symlink_to(tmp_path / "b")
    os.mkfifo(tmp_path / "b/pipe.jpg")
    save(tmp_path / "loose.png", 99)
    dataset = load_dataset(tmp_path)
    assert (dataset.train, dataset.test) == (clean.train, clean.test)
    assert set(dict(dataset.skipped)) == {"a/empty.jpg", "a/page.jpg", "b/link.jpg", "b/pipe.jpg", "loose.png"}
    assert dict(dataset.skipped)["a/empty.jpg"] == "empty file"


def test_awkward_images_are_used_or_skipped(tmp_path, shared):
    shutil.copytree(shared / "data/awkward/images", tmp_path / "train/awkward", copy_function=shutil.copyfile)
    (tmp_path / "train/awkward").chmod(0o755)
    shutil.copyfile(tmp_path / "train/awkward/appledouble.jpg", tmp_path / "train/awkward/._reference.jpg")
    fill(tmp_path, {"train/other": 3, "test/other": 1})
    dataset = load_dataset(tmp_path)
    skipped = {file.rpartition("/")[2] for file, _ in dataset.skipped}
    assert skipped == {"truncated.jpg", "zero_bytes.jpg", "html_error.jpg", "appledouble.jpg"}
    assert Counter(dataset.train_labels)["awkward"] == 16


@pytest.mark.parametrize("split", ["listed", "random"])
def test_a_messy_copy_gets_the_same_split_in_the_same_order(tmp_path, split):
    make_listed(tmp_path / "clean")
    messy = tmp_path / "messy"
    exif = Image.Exif()
    exif[274] = 6
    for i, path in enumerate(sorted(tmp_path.glob("clean/Images/*/*"))):
        folder = messy / "images" / unicodedata.normalize("NFD", path.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        stem = path.stem.upper() if i % 2 else path.stem
        with Image.open(path) as image:
            image.rotate(90, expand=True).save(folder / f"{stem}.{['PNG', 'tif', 'Jpeg'][i % 3]}", exif=exif)
        for clutter in (f"._{stem}.png", ".DS_Store", "Thumbs.db"):
            (folder / clutter).write_text("clutter")
        save(folder / ".ipynb_checkpoints/copy.png", i)
    fill(messy / "images", {".ipynb_checkpoints": 3, "__MACOSX": 3})
    for path in tmp_path.glob("clean/*.txt"):
        shutil.copy(path, messy / path.name.lower())
    for fold in (0, 3):
        expected, found = (load_dataset(folder, split, fold) for folder in (tmp_path / "clean", messy))
        assert split_of(found) == split_of(expected)
        assert (found.classes, found.skipped, found.warnings) == (expected.classes, [], [])


@pytest.fixture(scope="module")
def relisted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relisted")
    return folder, make_listed(folder), load_dataset(folder)


@settings(max_examples=25)
@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", " \r\n\r\n"]),
    slash=st.sampled_from(["/", "\\"]),
    prefix=st.sampled_from(["", "./", "Images/", "C:/data/Images/"]),
    case=st.sampled_from([str, str.upper]),
    ended=st.booleans(),
    random=st.randoms(),
)
def test_lists_however_saved_give_one_split(relisted, encoding, newline, slash, prefix, case, ended, random):
    folder, lists, expected = relisted
    for side, lines in zip(("Train", "Test"), lists):
        lines = [case(prefix + line).replace("/", slash) for line in random.sample(lines, len(lines))]
        (folder / f"{side}Images.txt").write_bytes((newline.join(lines) + newline * ended).encode(encoding))
    found = load_dataset(folder)
    assert (found.train, found.test, found.skipped) == (expected.train, expected.test, [])
    assert set(names(found.test)) == {line.removesuffix(".png") for line in lists[1]}


@settings(max_examples=10)
@given(split=st.sampled_from(["listed", "random"]), seed=st.integers(0, 2**32), limit=st.sampled_from([None, 5, 10]))
def test_folds_share_their_photos_and_test_each_once(relisted, split, seed, limit):
    folds = [load_dataset(relisted[0], split, fold, seed, limit, Cache()) for fold in range(5)]
    photos = sorted(folds[0].train + folds[0].test)
    assert len(set(photos)) == 2 * (limit or 15)
    assert all(sorted(fold.train + fold.test) == photos for fold in folds)
    assert sorted(path for fold in folds for path in fold.test) == photos


def test_a_test_photo_that_was_trained_on_is_left_out_and_named(tmp_path):
    train, test = make_listed(tmp_path)
    images = tmp_path / "Images"
    shutil.copy(images / train[0], images / "café/bytes.png")
    save(images / train[1], 500, size=(320, 240))
    with Image.open(images / train[1]) as image:
        image.resize((160, 120)).save(images / "dining room/resaved.jpg", quality=95)
    write_lists(tmp_path, train, [*test, train[2], "café/bytes.png", "dining room/resaved.jpg"])
    dataset = load_dataset(tmp_path)
    assert (len(dataset.train), len(dataset.test)) == (len(train), len(test))
    assert dict(dataset.duplicates) == {
        "Images/café/bytes.png": f"copy of Images/{train[0]}; left out of the test score",
        "Images/dining room/resaved.jpg": f"copy of Images/{train[1]}; left out of the test score",
        f"Images/{train[2]}": "in both lists; used once",
    }
    for fold in range(5):
        pooled = load_dataset(tmp_path, "random", fold)
        twins = {images / train[0], images / "café/bytes.png"}
        assert not (twins & set(pooled.train) and twins & set(pooled.test))


def test_lists_that_miss_files_say_so(listed):
    expected = load_dataset(listed)
    (listed / "TrainImages.txt").unlink()
    assert load_dataset(listed).train == expected.train
    expected.test[0].unlink()
    assert load_dataset(listed).skipped == [("café/photo 0.png", "listed in TestImages.txt but not found")]
    (listed / "TestImages.txt").write_text("../TestImages.txt")
    with pytest.raises(InputError, match=r"TestImages\.txt: names no file"):
        load_dataset(listed)


def test_a_changed_photo_changes_only_its_own_fingerprint(listed):
    save(path := listed / "Images/café/photo 0.bmp", 700)
    path.with_suffix(".png").unlink()
    before, status = load_dataset(listed, memo=Cache()), path.stat()
    assert load_dataset(listed, memo=(cache := Cache())).test_fingerprint == before.test_fingerprint
    assert [stage["cached"] for stage in cache.stages.values()] == [True]
    save(path, 701)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = load_dataset(listed, memo=Cache())
    assert path.stat().st_size == status.st_size
    assert after.test_fingerprint != before.test_fingerprint
    assert after.train_fingerprint == before.train_fingerprint


@pytest.mark.parametrize(
    "arguments", [{"split": "official"}, {"fold": 5}, {"seed": -1}, {"photos_per_class": 2}, {"fold": 1.0}]
)
def test_a_bad_parameter_is_named(tmp_path, arguments):
    with pytest.raises(InputError, match=f"{next(iter(arguments))} must be"):
        load_dataset(tmp_path, **arguments)


def test_a_folder_that_is_no_data_set_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        load_dataset(tmp_path / "absent")
    for counts in ({}, {"only": 5}):
        fill(tmp_path, counts)
        with pytest.raises(InputError, match="fewer than two classes"):
            load_dataset(tmp_path)
    fill(tmp_path, {"other": 5}, start=100)
    (tmp_path / "other/TrainImages.txt").touch()
    with pytest.raises(InputError, match="holds data sets, not classes"):
        load_dataset(tmp_path)


@pytest.mark.slow
def test_mit_indoor_67_with_its_official_lists(tmp_path, shared):
    lists = {}
    for side in ("Train", "Test"):
        copy = shutil.copyfile(shared / f"data/mit67_lists/{side}Images.txt", tmp_path / f"{side}Images.txt")
        lists[side] = {tmp_path / "Images" / line for line in copy.read_text().splitlines()}
    for number, path in enumerate(sorted(lists["Train"] | lists["Test"])):
        save(path, number)
    fill(tmp_path / "Images", {"kitchen": 30}, start=10_000)
    official = load_dataset(tmp_path)
    assert (len(official.classes), len(official.train), len(official.test)) == (67, 5360, 1340)
    assert (set(official.train), set(official.test), official.skipped) == (lists["Train"], lists["Test"], [])
    random = load_dataset(tmp_path, "random", photos_per_class=100)
    assert set(Counter(random.train_labels).values()) == {80}
    assert set(Counter(random.test_labels).values()) == {20}
    assert set(random.test) != lists["Test"]
