import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from fec_lib import InputError
from fec_lib.scenes.photos.decoding import MAX_ASPECT, read_photo, resized

PICTURE = data.astronaut()[40:243, 100:401]


def pixels(photo, short_side=1000):
    return np.asarray(read_photo(photo, short_side))


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


@pytest.fixture
def awkward(shared):
    return shared / "data/awkward/images"


@pytest.mark.parametrize(
    "name",
    [
        "exif_orientation_6.jpg",
        "cmyk.jpg",
        "progressive.jpg",
        "rgb_16bit.tif",
        "palette.png",
        "gif_named.jpg",
        "png_named.JPG",
        "photo.webp",
        "iphone.HEIC",
        "gray.jpg",
        "gray_16bit.png",
    ],
)
def test_awkward_files_give_the_reference_pixels(awkward, name):
    with Image.open(awkward / "reference.jpg") as reference:
        expected = reference.convert("L" if name.startswith("gray") else "RGB").convert("RGB")
    assert difference(pixels(awkward / name), expected) < 3


def test_a_transparent_margin_hides_its_colour(awkward):
    found = pixels(awkward / "rgba_margin.png")
    assert difference(found[24:-24, 24:-24], pixels(awkward / "reference.jpg")) < 3
    assert (found[:24] == 255).all()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("truncated.jpg", "truncated or"),
        ("zero_bytes.jpg", "empty"),
        ("html_error.jpg", "not an image"),
        ("appledouble.jpg", "not an image"),
        ("absent.jpg", "no such file"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(awkward, name, cause):
    with pytest.raises(InputError, match=f"{name}: {cause}") as caught:
        read_photo(awkward / name, 100)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_format_and_orientation_change_no_pixel(tmp_path, suffix, orientation):
    Image.fromarray(PICTURE).save(tmp_path / "plain.jpg")
    stored = read_photo(tmp_path / "plain.jpg", 1000).copy()
    stored.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[274] = orientation
    ImageOps.exif_transpose(stored).save(tmp_path / f"turned.{suffix}", exif=exif, lossless=True, method=0)
    for side in (32, 1000):
        assert np.array_equal(pixels(tmp_path / f"turned.{suffix}", side), pixels(tmp_path / "plain.jpg", side))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "gif", "bmp", "heic"])
def test_half_a_file_is_refused(tmp_path, suffix):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(PICTURE[:64, :64]).save(path)
    assert difference(pixels(path), PICTURE[:64, :64]) < 8
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut"):
        read_photo(path, 100)


def test_a_large_jpeg_is_decoded_small_and_still_agrees(tmp_path):
    large = Image.fromarray(PICTURE).resize((3010, 2030))
    large.save(tmp_path / "large.jpg", quality=95)
    image = read_photo(tmp_path / "large.jpg", 200)
    assert 200 <= min(image.size) < 400
    assert difference(resized(image, 200), resized(large, 200)) < 2


def test_a_photo_past_the_limit_is_refused_from_its_header(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "vast.png")
    raw = bytearray(path.read_bytes())
    raw[16:24] = struct.pack(">II", 20_000, 15_001)
    raw[29:33] = struct.pack(">I", zlib.crc32(raw[12:29]))
    path.write_bytes(raw)
    with pytest.raises(InputError, match=r"vast\.png: larger than the limit of 300 megapixels"):
        read_photo(path, 100)


def test_arrays_of_every_type_agree():
    opaque = np.dstack([PICTURE, np.full(PICTURE.shape[:2], 255, np.uint8)])
    wide = PICTURE.astype(np.uint16) * 257
    for array in (PICTURE, opaque, PICTURE / 255, PICTURE.astype(int), PICTURE.astype("f"), wide, wide.astype(">u2")):
        assert np.array_equal(pixels(array), PICTURE)
    for gray in (PICTURE[..., 0], PICTURE[..., :1]):
        assert np.array_equal(pixels(gray), PICTURE[..., [0, 0, 0]])


@pytest.mark.parametrize(
    "photo",
    [np.zeros(9), np.zeros((0, 4)), np.zeros((3, 9, 9)), np.full((9, 9), np.nan), -np.ones((9, 9)), None],
)
def test_what_is_no_photo_is_refused(photo):
    with pytest.raises(InputError):
        read_photo(photo, 100)


def test_resizing_keeps_proportions_up_to_a_cap():
    assert resized(Image.new("RGB", (40, 30)), 150).shape == (150, 200, 3)
    assert resized(Image.new("RGB", (1, 9000)), 100).shape == (100 * MAX_ASPECT, 100, 3)
