import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import laspy
import numpy as np
import pytest

from fec_lib.study.commands import fetch
from fec_lib.study.commands.cli import main
from fec_lib.study.running import downloads, plan

PHOTOS = {f"Images/{label}/{i} a.jpg": f"{label}{i}".encode() * 999 for label in ("bar", "gym") for i in range(2)}
LISTS = {"TrainImages.txt": b"bar/0 a.jpg\ngym/0 a.jpg", "TestImages.txt": b"bar/1 a.jpg\ngym/1 a.jpg"}


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def serve(monkeypatch):
    """Point every download at a loopback server. The first part of a path says how it misbehaves."""
    files, starts = {}, []
    monkeypatch.setattr(downloads, "PAUSES", (0, 0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, manner, name = self.path.split("/")
            if manner == "missing":
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if manner == "resuming" else 0
            starts.append(start)
            if manner == "busy" and len(starts) < 3:
                return self.send_error(503)
            rest = files[name][start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(rest)))
            self.end_headers()
            broken = {"cut": rest[:9], "half": rest[:40_000], "resuming": rest[:40_000], "corrupt": rest[::-1]}
            self.wfile.write(broken.get(manner, rest))

        def log_message(self, *args):
            pass

    def remote(name, data, *manners):
        files[name] = data
        addresses = [f"http://127.0.0.1:{server.server_port}/{manner}/{name}" for manner in manners]
        return fetch.Remote(name, f"md5:{hashlib.md5(data).hexdigest()}", addresses)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(fetch, "MIT_PHOTOS", remote("photos.tar", b"", "missing"))
        monkeypatch.setattr(fetch, "MIT_LISTS", [remote(name, data, "good") for name, data in LISTS.items()])
        monkeypatch.setattr(fetch, "MONTPELLIER", [remote("tile.laz", b"", "missing")])
        monkeypatch.setattr(fetch, "UC_MERCED", remote("merced.zip", b"", "missing"))
        remote.starts = starts
        yield remote
        server.shutdown()


@pytest.mark.parametrize("first", ["good", "missing", "cut", "corrupt"])
def test_the_second_address_makes_up_for_the_first(tmp_path, serve, first):
    fetch.MIT_PHOTOS = serve("photos.tar", tar_of(PHOTOS), first, "good")
    assert main(["fetch", "mit67", "--data", str(tmp_path)]) == 0
    assert contents(tmp_path / "mit67") == PHOTOS | LISTS
    assert [path.name for path in tmp_path.iterdir()] == ["mit67"]


@pytest.mark.parametrize(("manner", "cause"), [("missing", "404"), ("cut", "broke off"), ("corrupt", "damaged")])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(tmp_path, serve, capsys, manner, cause):
    fetch.MIT_PHOTOS = serve("photos.tar", tar_of(PHOTOS), manner, manner)
    assert main(["fetch", "mit67", "--data", str(tmp_path)]) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert cause in message and "by hand" in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["tar", "zip", "folder", "Images"])
def test_a_copy_that_the_user_has(tmp_path, form):
    source = tmp_path / "mine"
    if form == "tar":
        source.write_bytes(tar_of(PHOTOS))
    elif form == "zip":
        with zipfile.ZipFile(source, "w") as zipped:
            for name, data in ({f"indoorCVPR_09/{name}": data for name, data in PHOTOS.items()} | LISTS).items():
                zipped.writestr(name, data)
    else:
        with tarfile.open(fileobj=io.BytesIO(tar_of(PHOTOS))) as tar:
            tar.extractall(source, filter="data")
    before = contents(tmp_path)
    assert fetch.fetch_mit67(tmp_path / "data", source / "Images" if form == "Images" else source)
    assert contents(tmp_path / "data/mit67") == PHOTOS | LISTS
    assert contents(tmp_path).items() >= before.items()


def test_lists_that_cannot_be_had_are_named_and_added_later(tmp_path, serve, capsys):
    (tmp_path / "mine").write_bytes(tar_of(PHOTOS))
    good, fetch.MIT_LISTS = (
        fetch.MIT_LISTS,
        [fetch.MIT_LISTS[0], serve("TestImages.txt", LISTS["TestImages.txt"], "cut")],
    )
    assert contents(fetch.fetch_mit67(tmp_path / "data", tmp_path / "mine")) == PHOTOS
    assert "random split" in capsys.readouterr().err
    fetch.MIT_LISTS = good
    assert contents(fetch.fetch_mit67(tmp_path / "data")) == PHOTOS | LISTS


@pytest.mark.parametrize(
    "archive",
    [
        tar_of(PHOTOS)[:6000],
        tar_of(dict(list(PHOTOS.items())[:3])),
        tar_of(PHOTOS | {"../../../outside": b"x"}),
        tar_of({"notes.txt": b"x"}),
        b"<html>404</html>",
    ],
    ids=["cut", "incomplete", "escaping", "unrelated", "no archive"],
)
def test_a_bad_archive_is_refused(tmp_path, archive):
    (tmp_path / "mine").write_bytes(archive)
    assert main(["fetch", "mit67", str(tmp_path / "mine"), "--data", str(tmp_path / "data")]) == 1
    assert list(contents(tmp_path)) == ["mine"]


def test_montpellier_is_the_six_tiles_merged(tmp_path, serve, shared):
    tiles = sorted((shared / "data/lidar/montpellier_tiles").glob("*.laz"))
    fetch.MONTPELLIER = [serve(tile.name, tile.read_bytes(), "good") for tile in tiles]
    merged, expected = laspy.read(fetch.fetch_montpellier(tmp_path)), laspy.read(shared / "data/lidar/montpellier.laz")
    np.testing.assert_allclose(merged.xyz, expected.xyz, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(merged.classification, expected.classification)
    np.testing.assert_allclose(merged.header.maxs, expected.header.maxs)
    assert merged.header.parse_crs() == expected.header.parse_crs()


def test_one_bad_tile_leaves_no_montpellier(tmp_path, serve):
    fetch.MONTPELLIER = [serve("a.laz", b"first tile", "good"), serve("b.laz", b"second tile", "corrupt")]
    assert main(["fetch", "montpellier", "--data", str(tmp_path)]) == 1
    assert not contents(tmp_path)


def test_the_checksums_are_those_of_the_real_files(shared, real=(*fetch.MIT_LISTS, *fetch.MONTPELLIER)):
    for remote in real:
        folder = "mit67_lists" if remote.name.endswith(".txt") else "lidar/montpellier_tiles"
        assert remote.matches(shared / "data" / folder / remote.name)


def merced_zip():
    packed = io.BytesIO()
    photos = {f"Images/{label}/{label}0{i}.tif": label.encode() * 9000 for label in ("beach", "river") for i in (0, 1)}
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, data in (photos | {"readme.txt": b"x"}).items():
            zipped.writestr(f"UCMerced_LandUse/{name}", data)
    return packed.getvalue(), photos


@pytest.mark.parametrize("manner", ["good", "busy", "resuming"])
def test_uc_merced_arrives_through_errors_and_cuts(tmp_path, serve, manner):
    archive, photos = merced_zip()
    fetch.UC_MERCED = serve("merced.zip", archive, manner)
    assert main(["fetch", "uc_merced", "--data", str(tmp_path)]) == 0
    assert contents(tmp_path) == {f"uc_merced/{name}": data for name, data in photos.items()}
    assert plan.scene_sets_in(tmp_path) == [tmp_path / "uc_merced"]


def test_a_later_run_carries_on_from_the_cut(tmp_path, serve):
    archive, photos = merced_zip()
    fetch.UC_MERCED = serve("merced.zip", archive, "half")
    assert main(["fetch", "uc_merced", "--data", str(tmp_path)]) == 1
    serve.starts.clear()
    fetch.UC_MERCED = serve("merced.zip", archive, "resuming")
    assert main(["fetch", "uc_merced", "--data", str(tmp_path)]) == 0
    assert serve.starts[0] > 20_000 and contents(tmp_path / "uc_merced") == photos
