"""Downloading the public data sets. Each is put together in a hidden folder, and gets its name only when whole."""

import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import laspy
from tqdm import tqdm

from fec_lib.errors import FecError, InputError
from fec_lib.files import atomic, scratch
from fec_lib.study.running.downloads import Remote, download

_MIT_ARCHIVE = "http://groups.csail.mit.edu/vision/LabelMe/NewImages/indoorCVPR_09.tar"
MIT_PHOTOS = Remote(
    "indoorCVPR_09.tar",
    "md5:5d176e5f0e56624a453f2fe0d8b19ff7",
    [_MIT_ARCHIVE, f"https://web.archive.org/web/20210422054918id_/{_MIT_ARCHIVE}"],
)
MIT_LISTS = [
    Remote(name, f"sha256:{digits}", [f"https://web.mit.edu/torralba/www/{name}"])
    for name, digits in {
        "TrainImages.txt": "7ec85f88735739d8159061e4bcf6a9765aab8606ab444605b3f8e0641be0260e",
        "TestImages.txt": "906c529a5a0918feec371de5b07a465ddb1f15ebaebc90a33cc321c371133bf1",
    }.items()
]
UC_MERCED = Remote(
    "UCMerced_LandUse.zip",
    "sha256:06c539ef28703a58fb07bd2837991ac7c48b813b00bb12ac197efd813a18daeb",
    ["http://weegee.vision.ucmerced.edu/datasets/UCMerced_LandUse.zip"],
)
_UNFINISHED = ".downloads"  # under the data folder
_UC_MERCED_BY_HAND = "get UCMerced_LandUse.zip by hand, then run: fec-study fetch uc_merced ARCHIVE"
_IGN = "https://raw.githubusercontent.com/IGNF/ctview/6b7c2225e574d668e74bafa2e4663ae36cf6e267/data/laz"
MONTPELLIER = [
    Remote(name := f"test_data_{corner}_LA93_IGN69.laz", f"sha256:{digits}", [f"{_IGN}/{name}"])
    for corner, digits in {
        "77050_627755": "d0e1995409f93a674c76d6ee607bef9ef4921e5d8ae061ef4cb97336f5ca6990",
        "77050_627760": "acbd363be061871dcd096aead26751ef6f8096d0d95a976d660c1c4035e052e6",
        "77055_627755": "0feedf0993a99a0c0f9b9a272cfb3a78151ecf773733f9bfeda8e0f36e5a797f",
        "77055_627760": "00ba111ad890557858e919f7f4585a394a4383e037b56a455cfe82cd84b3f121",
        "77060_627755": "743dada7ff912a3ae75a71be93ac1c1112e6f97f0f16f52aad1c5eb5dfbd3670",
        "77060_627760": "b3a89e3258ca01412bc83bc123e66ec4b6bce19989328d0746bd6e90f8a7459b",
    }.items()
]
_MIT_BY_HAND = (
    "get the archive by hand (it is also on Kaggle, as itsahmad/indoor-scenes-cvpr-2019, with both lists), "
    "then run: fec-study fetch mit67 ARCHIVE"
)
_MONTPELLIER_BY_HAND = (
    "put the six tiles that data/README.md lists in a folder, then run: fec-study fetch montpellier FOLDER"
)


def run(args: Namespace) -> None:
    if args.source and not args.source.exists():
        raise InputError(f"{args.source}: no such archive or folder")
    fetchers = {"uc_merced": fetch_uc_merced, "mit67": fetch_mit67, "montpellier": fetch_montpellier}
    print(fetchers[args.name](args.data, args.source))


def fetch_uc_merced(data: Path, source: Path | None = None) -> Path:
    """Put UC Merced Land Use in `data/uc_merced`, from the web or from the user's own archive or folder."""
    target = data / "uc_merced"
    if not (target / "Images").is_dir():
        with _assembled(target) as draft:
            source = source or download(UC_MERCED, draft.parent, data / _UNFINISHED, _UC_MERCED_BY_HAND)
            original = _add_photos(draft, source, _UC_MERCED_BY_HAND)
            for listing in original.glob("T*Images.txt"):  # The archive has no split, but a user's copy may.
                shutil.copyfile(listing, draft / listing.name)
    return target


def fetch_mit67(data: Path, source: Path | None = None) -> Path:
    """Put MIT Indoor 67 in `data/mit67`, from the web or from the user's own archive or folder."""
    target = data / "mit67"
    if (target / "Images").is_dir():
        _add_lists(target, [source if source.is_dir() else source.parent] if source else [])
        return target
    with _assembled(target) as draft:
        if source is None:
            for remote in MIT_LISTS:
                download(remote, draft, data / _UNFINISHED, _MIT_BY_HAND)
        source = source or download(MIT_PHOTOS, draft.parent, data / _UNFINISHED, _MIT_BY_HAND)
        original = _add_photos(draft, source, _MIT_BY_HAND)
        _add_lists(draft, [original, original.parent, original.parent.parent, source.parent])
        for listing in draft.glob("*.txt"):
            listed = [line.strip() for line in listing.read_text("utf-8-sig").replace("\\", "/").splitlines()]
            if missing := [line for line in listed if not (draft / "Images" / line).exists()]:
                count, example = len(missing), missing[0]
                raise InputError(f"{source.name} lacks {count} of the listed photos, such as {example}; {_MIT_BY_HAND}")
    return target


def _add_photos(draft: Path, source: Path, advice: str) -> Path:
    """Fill `draft/Images` from an archive or a folder. Return the folder in which its `Images` was found."""
    root = source if source.is_dir() else _unpacked(source, draft.parent / "unpacked", advice)
    places = [root, *root.glob("Images"), *root.glob("[!._]*/Images"), *root.glob("[!._]*/*/Images")]
    images = next((place for place in places if place.name == "Images" and any(place.glob("*/*.*"))), None)
    if images is None:
        raise InputError(f"{source} holds no Images/<class>/ folders; {advice}")
    for photo in tqdm(list(images.glob("*/*.*")), desc="photos", disable=None, leave=False):
        copy = draft / "Images" / photo.relative_to(images)
        copy.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copyfile if source.is_dir() else shutil.move)(photo, copy)
    return images.parent


def _add_lists(folder: Path, nearby: Sequence[Path]) -> None:
    """Add the official split, both lists or neither, from a nearby folder or else from the web."""
    with tempfile.TemporaryDirectory() as temporary:
        try:
            found = [
                next((place / remote.name for place in (folder, *nearby) if (place / remote.name).is_file()), None)
                or download(
                    remote,
                    Path(temporary),
                    Path(temporary, _UNFINISHED),
                    "get both lists by hand and put them beside Images",
                )
                for remote in MIT_LISTS
            ]
        except FecError as error:
            print(f"Without the official lists, runs use a random split: {error}", file=sys.stderr)
            return
        for listing in found:
            if not (folder / listing.name).exists():
                with atomic(folder / listing.name) as copy:
                    shutil.copyfile(listing, copy)


def fetch_montpellier(data: Path, source: Path | None = None) -> Path:
    """Put IGN's six tiles in `data/lidar/montpellier_tiles`, and merge them into `data/lidar/montpellier.laz`."""
    tiles, merged = data / "lidar" / "montpellier_tiles", data / "lidar" / "montpellier.laz"
    if not all(remote.matches(tiles / remote.name) for remote in MONTPELLIER):
        with _assembled(tiles) as draft:
            for remote in MONTPELLIER:
                if source is None:
                    download(remote, draft, data / _UNFINISHED, _MONTPELLIER_BY_HAND)
                elif remote.matches(source / remote.name):
                    shutil.copyfile(source / remote.name, draft / remote.name)
                else:
                    raise InputError(f"{source / remote.name} is missing, or is not IGN's file")
    if not merged.exists():
        clouds = [laspy.read(tiles / remote.name) for remote in MONTPELLIER]
        with (
            atomic(merged) as draft,
            laspy.open(draft.open("wb+"), "w", header=clouds[0].header, do_compress=True) as writer,
        ):
            for cloud in clouds:
                writer.write_points(cloud.points)
    return merged


@contextmanager
def _assembled(target: Path) -> Iterator[Path]:
    """An empty folder that becomes `target` if the block succeeds. Its parent is for scratch files."""
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} holds other files; move them away first")
    with scratch(target.parent) as folder:
        draft = folder / target.name
        draft.mkdir()
        yield draft
        draft.replace(target)


def _unpacked(archive: Path, folder: Path, advice: str) -> Path:
    """Both unpackers keep every member inside `folder`."""
    print(f"Unpacking {archive.name}", file=sys.stderr)
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
        else:
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive.name} is damaged, unsafe or no archive ({error}); {advice}") from None
    return folder
