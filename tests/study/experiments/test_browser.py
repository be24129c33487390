from datetime import UTC, datetime

import pytest
from PIL import Image

from fec_lib.scenes.toys import trained_on_stripes
from fec_lib.study.experiments.browser import Browser


@pytest.fixture
def browser(tmp_path):
    classifier, photos = trained_on_stripes()
    paths = {tmp_path / f"{name}.png": name for name in ("across", "down")}
    for path, pixels in zip(paths, photos):
        Image.fromarray(pixels).save(path)
    return Browser(classifier, paths)


def texts(figure):
    return " ".join(text.get_text() for text in figure.axes[0].texts)


def test_the_pictures_follow_the_menus(browser, tmp_path):
    seen = {browser.pictures[0].value}
    browser.class_menu.value = "down"
    assert (browser.part_menu.value, browser.photo_menu.value) == (2, tmp_path / "down.png")
    seen.add(browser.pictures[0].value)
    browser.part_menu.index = 1
    seen.add(browser.pictures[0].value)
    browser.photo_menu.value = tmp_path / "across.png"
    assert len(seen | {browser.pictures[0].value}) == 4 and "Part 3" in texts(browser.strongest())
    assert all(words in texts(browser.in_photo()) for words in ("answer: across", "evidence for down", "Part 3"))


def test_own_photos_come_by_path_or_upload_and_a_bad_one_gets_a_sentence(browser, tmp_path):
    def upload(content):
        file = {"name": "mine.png", "type": "", "size": len(content), "last_modified": datetime.now(UTC)}
        browser.upload.value = [file | {"content": memoryview(content)}]

    upload((tmp_path / "down.png").read_bytes())
    assert browser.photo_menu.label == "yours: mine.png" and "answer: down" in texts(browser.in_photo())
    upload(b"<html>")
    assert "not an image" in browser.message.value and not browser.pictures[0].value
    browser.path_box.value = str(tmp_path / "<b>.png")
    assert "no photo at" in browser.message.value and "&lt;b&gt;" in browser.message.value
    browser.path_box.value = str(tmp_path)
    assert browser.photo_menu.value == tmp_path / "across.png" and not browser.message.value
