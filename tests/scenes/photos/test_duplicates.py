import numpy as np
import pytest
from PIL import Image
from skimage import data

from fec_lib.scenes.photos.duplicates import inspect_files
from fec_lib.steps import uncached


def pictures(folder, images, quality=80):
    """The number that each image shares with its copies."""
    paths = [folder / f"{i}.jpg" for i in range(len(images))]
    for path, image in zip(paths, images):
        image.save(path, quality=quality)
    return [finding.picture for finding in inspect_files(paths, uncached).values()]


@pytest.fixture(scope="module")
def originals():
    sources = [data.astronaut(), data.coffee(), data.chelsea(), data.camera(), data.brick()]
    corners = [(0, 0), (60, 0), (0, 90), (60, 190)]
    return [Image.fromarray(source[y : y + 200, x : x + 260]) for source in sources for y, x in corners]


@pytest.mark.parametrize(
    ("scale", "turn"),
    [
        (0.5, None),
        (0.3, None),
        (1.7, None),
        (1, Image.Transpose.FLIP_LEFT_RIGHT),
        (0.5, Image.Transpose.FLIP_LEFT_RIGHT),
        (1, Image.Transpose.FLIP_TOP_BOTTOM),
        (0.5, Image.Transpose.ROTATE_90),
    ],
)
def test_resized_and_mirrored_copies_are_found_and_overlapping_crops_are_not(tmp_path, originals, scale, turn):
    copies = [image.resize((int(260 * scale), int(200 * scale))) for image in originals]
    copies = [image if turn is None else image.transpose(turn) for image in copies]
    assert pictures(tmp_path, originals + copies) == [*range(20), *range(20)]


def test_one_small_object_or_another_colour_makes_another_photo(tmp_path, originals):
    marked, tinted = np.array(originals[0]), np.array(originals[0])
    marked[150:162, 20:32] = 255 - marked[150:162, 20:32] // 4
    tinted[..., 2] //= 2
    flat = [Image.new("L", (50, 50), level) for level in (100, 110)]
    images = [originals[0], Image.fromarray(marked), Image.fromarray(tinted), *flat]
    assert pictures(tmp_path, images) == [0, 1, 2, 3, 4]


def test_a_single_pixel_is_no_copy_of_all_that_has_its_mean_colour(tmp_path):
    ramp = Image.linear_gradient("L")
    images = [Image.new("L", (1, 1), 128), Image.new("L", (50, 50), 128), ramp.resize((3000, 20))]
    assert pictures(tmp_path, images) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sun16", "landmarks13", "places40", "uc_merced"])
def test_real_photos_are_not_taken_for_one_another_and_their_copies_are_found(tmp_path, shared, name):
    paths = sorted((shared / "data/scenes" / name).glob("Images/*/*"))
    copies = {tmp_path / f"{i}.jpg": i for i in range(0, len(paths), len(paths) // 100)}
    for n, (copy, i) in enumerate(copies.items()):
        with Image.open(paths[i]) as image:
            half = image.resize((image.width // 2, image.height // 2), [*Image.Resampling][n % 6])
        (half.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if n % 4 < 2 else half).save(copy)
    findings = inspect_files([*paths, *copies], uncached)
    flagged = [path.stem for i, path in enumerate(paths) if findings[path].picture != i]
    assert flagged == (["airplane02"] if name == "uc_merced" else [])  # The same picture as airplane01.
    assert np.mean([findings[copy].picture == i for copy, i in copies.items()]) >= 0.95
