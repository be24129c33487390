import io
import pickle
import struct
import subprocess
import sys
import warnings
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from skimage import data

from fec_lib import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.photos.decoding import MAX_ASPECT, read_photo, resized, upright_size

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
    assert upright_size(tmp_path / f"turned.{suffix}") == PICTURE.shape[1::-1]
    with Image.open(tmp_path / f"turned.{suffix}") as opened:
        assert np.array_equal(pixels(opened), pixels(tmp_path / "plain.jpg"))
    for side in (32, 1000):
        assert np.array_equal(pixels(tmp_path / f"turned.{suffix}", side), pixels(tmp_path / "plain.jpg", side))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "gif", "bmp", "heic"])
def test_half_a_file_is_refused(tmp_path, suffix):
    from pillow_heif import from_pillow

    path, image = tmp_path / f"cut.{suffix}", Image.fromarray(PICTURE[:64, :64])
    (from_pillow(image) if suffix == "heic" else image).save(path)
    assert difference(pixels(path), PICTURE[:64, :64]) < 8
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut"):
        read_photo(path, 100)


@pytest.mark.parametrize("name", ["malformed_exif.jpg", "large_metadata.png", "no_end_marker.jpg", "rgb_12bit.png"])
def test_files_that_once_went_wrong_give_the_reference_pixels(shared, awkward, name):
    assert difference(pixels(shared / "data/faults/images" / name), pixels(awkward / "reference.jpg")) < 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("tags", [b"\0\x08" + bytes(20), b"II*\0\x08\0\0\0\x09\0\x12\x01", b"MM"])
@pytest.mark.filterwarnings("error")
def test_damaged_exif_costs_no_pixel(tmp_path, suffix, tags):
    for name, exif in (("damaged", b"Exif\0\0" + tags), ("clean", b"")):
        Image.fromarray(PICTURE).save(tmp_path / f"{name}.{suffix}", exif=exif, method=0)
    assert np.array_equal(pixels(tmp_path / f"damaged.{suffix}"), pixels(tmp_path / f"clean.{suffix}"))


def test_large_metadata_costs_no_pixel(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "history " * 400_000, zip=True)
    Image.fromarray(PICTURE).save(tmp_path / "edited.png", pnginfo=text, icc_profile=bytes(2_000_000))
    assert np.array_equal(pixels(tmp_path / "edited.png"), PICTURE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixel(tmp_path, options):
    Image.fromarray(PICTURE).save(path := tmp_path / "photo.jpg", quality=90, **options)
    whole, expected = path.read_bytes(), pixels(path)
    for cut in (1, 2):
        path.write_bytes(whole[:-cut])
        assert np.array_equal(pixels(path), expected)
    for cut in (100, 1000, len(whole) // 2):
        path.write_bytes(whole[:-cut])
        with pytest.raises(InputError, match="truncated"):
            pixels(path)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_sensors_bits_fill_the_range_though_the_file_has_16(tmp_path, suffix, bits):
    deep = PICTURE.astype(np.uint16) << (bits - 8)
    cv2.imwrite(str(tmp_path / f"colour.{suffix}"), deep[..., ::-1])
    cv2.imwrite(str(tmp_path / f"gray.{suffix}"), deep[..., 0])
    assert np.array_equal(pixels(tmp_path / f"colour.{suffix}"), PICTURE)
    assert np.array_equal(pixels(tmp_path / f"gray.{suffix}"), PICTURE[..., [0, 0, 0]])


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_photo_that_was_widened_to_16_bits_stays_dark(tmp_path, factor):
    cv2.imwrite(tmp_path / "night.png", (PICTURE // 6).astype(np.uint16)[..., ::-1] * factor)
    assert np.array_equal(read_photo(tmp_path / "night.png", min(PICTURE.shape[:2])), PICTURE // 6)


def test_a_dark_8_bit_photo_stays_dark(tmp_path):
    Image.fromarray(PICTURE // 16).save(tmp_path / "night.png")
    assert np.array_equal(pixels(tmp_path / "night.png"), PICTURE // 16)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK", "YCbCr", "HSV", "P", "L", "I", "F"])
def test_a_pil_image_is_a_photo_and_is_left_as_it_was(mode):
    image = Image.fromarray(PICTURE).convert(mode, dither=Image.Dither.NONE, palette=Image.Palette.ADAPTIVE)
    before = image.copy()
    assert difference(pixels(image), image.convert("RGB")) < 1
    assert read_photo(image, 20).height < 60 and image == before


def test_a_pil_image_may_be_unread_but_not_closed(tmp_path):
    Image.fromarray(PICTURE).save(path := tmp_path / "photo.png")
    unread = Image.open(io.BytesIO(path.read_bytes()))
    assert all(np.array_equal(found, PICTURE) for found in spread(pixels, [unread] * 8))
    with Image.open(path) as closed:
        pass
    with pytest.raises(InputError, match=r"photo\.png: its file was closed"):
        pixels(closed)


@pytest.mark.filterwarnings("error")
def test_our_limit_holds_whatever_pillows_is_and_leaves_that_alone(tmp_path, monkeypatch):
    paths = [tmp_path / f"photo.{suffix}" for suffix in ("png", "tif", "jpg", "gif")]
    for path in paths:
        Image.fromarray(PICTURE).save(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    before = list(warnings.filters), PngImagePlugin.MAX_TEXT_CHUNK
    assert {found.shape for found in spread(pixels, paths * 5)} == {PICTURE.shape}
    assert (Image.MAX_IMAGE_PIXELS, warnings.filters, PngImagePlugin.MAX_TEXT_CHUNK) == (1000, *before)


def test_reading_heic_registers_nothing_with_pillow(tmp_path):
    from pillow_heif import from_pillow

    from_pillow(Image.fromarray(PICTURE[:64, :64])).save(path := tmp_path / "phone.heic")
    code = "import sys; from fec_lib.scenes.photos.decoding import *; read_photo(sys.argv[1], 9); print(*Image.OPEN)"
    formats = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "JPEG" in formats and "HEIF" not in formats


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
