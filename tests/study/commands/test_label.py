import shutil
import subprocess
import sys

import laspy
import numpy as np
import pytest
from scipy.spatial import KDTree

from fec_lib import InputError, label_points
from fec_lib.lidar.io.folders import left_out
from fec_lib.lidar.io.labelled import write_labelled
from fec_lib.study.checks.tiles import validate
from fec_lib.study.commands.check_tiles import check
from fec_lib.study.commands.label import label
from fec_lib.study.demo.towns import simulate_town


def classes(path):
    return np.array(laspy.read(path).classification)


@pytest.fixture
def town(tmp_path):
    simulate_town(seed=1, plots=2).write(tmp_path / "town.laz")
    return tmp_path / "town.laz"


def test_a_folder_of_tiles_has_no_seams_and_a_bad_tile_stops_nothing(tmp_path, capsys):
    whole = simulate_town(seed=3, plots=7, density=1.5, slope=0, hills=0)
    x, y = (whole.xyz[:, :2] - whole.xyz[:, :2].min(axis=0)).T
    hall = (np.abs(x - 84) < 40) & (np.abs(y - 84) < 40)  # the middle tile sees nothing but its roof
    whole.z = np.where(hall, 125, whole.z)
    whole.return_number[hall], whole.number_of_returns[hall] = 1, 1
    piece = (x // 56).clip(0, 2) * 3 + (y // 56).clip(0, 2)
    (tmp_path / "in").mkdir()
    for number in range(9):
        whole[piece == number].write(tmp_path / f"in/{number}.LAZ")
    (tmp_path / "in/cut.laz").write_bytes((tmp_path / "in/0.LAZ").read_bytes()[:9000])
    (tmp_path / "in/._0.laz").write_bytes(b"resource fork")

    assert label([tmp_path / "in"], tmp_path / "out") == 1
    (complaint,) = capsys.readouterr().err.splitlines()
    assert "cut.laz: truncated or damaged" in complaint
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [f"{number}.laz" for number in range(9)]
    tiled = np.zeros(len(x), int)
    for number in range(9):
        tiled[piece == number] = classes(tmp_path / f"out/{number}.laz")
    assert np.mean(tiled == label_points(whole)) > 0.99
    assert (tiled[piece == 4] == 6).all()


def test_two_versions_of_one_place_keep_their_own_results(town, tmp_path):
    raised = laspy.read(town)
    raised.z += 40
    (tmp_path / "later").mkdir()
    raised.write(tmp_path / "later/town.las")
    assert label([town, tmp_path / "later/town.las", town], tmp_path / "out") == 0
    assert (classes(tmp_path / "out/town.laz") == label_points(town)).all()
    assert np.mean(classes(tmp_path / "out/town_2.laz") == label_points(town)) > 0.98


def test_only_earlier_results_are_overwritten(town, tmp_path):
    before = town.read_bytes()
    with pytest.raises(InputError, match="is an input"):
        label([town], tmp_path)
    assert label([town], tmp_path / "out") == label([town], tmp_path / "out") == 0
    shutil.copy(town, tmp_path / "out/town.laz")
    with pytest.raises(InputError, match="was edited after"):
        label([town], tmp_path / "out")
    assert town.read_bytes() == (tmp_path / "out/town.laz").read_bytes() == before


def test_a_corrected_copy_and_a_copy_of_another_tile_are_refused_before_any_work(town, tmp_path):
    out, later = tmp_path / "out", tmp_path / "2023/town.laz"
    later.parent.mkdir()
    shutil.copy(town, later)
    shutil.copy(town, later.with_name("a.laz"))
    label([town], out)
    with pytest.raises(InputError, match=r"town\.laz was made from another input"):
        label([later.parent], out)
    corrected = laspy.read(out / "town.laz")
    corrected.classification[:9] = 9
    corrected.write(out / "town.laz")
    with pytest.raises(InputError, match=r"town\.laz was edited"):
        label([town], out)
    assert (classes(out / "town.laz")[:9] == 9).all()
    assert not (out / "a.laz").exists()


def test_a_copy_without_a_ledger_is_kept_aside_and_any_other_file_is_refused(town, tmp_path):
    out = tmp_path / "out"
    (out / ".fec-scratch-killed").mkdir(parents=True)
    (out / ".fec-scratch-killed.lock").touch()
    shutil.copy(town, out)
    with pytest.raises(InputError, match="was not written by fec-study"):
        label([town], out)
    write_labelled(town, out / "town.laz", np.full(len(classes(town)), 9))
    assert label([town], out) == 0
    assert set(classes(out / "town.kept-1.laz")) == {9}
    assert not list(out.glob(".fec-scratch*"))


def test_the_run_names_its_groups_and_what_it_left_out(town, tmp_path, capsys):
    points, folder = laspy.read(town), tmp_path / "in"
    (folder / "old").mkdir(parents=True)
    points[points.x < 500_024].write(folder / "west.copc.laz")
    points[points.x >= 500_024].write(folder / "east.laz")
    (folder / "east.wdp").write_bytes(b"waveforms")
    points.x += 5000
    points.write(folder / "far.laz")
    shutil.copy(town, folder / "old")
    assert label([folder], folder / "out", keep="1") == 0
    said = capsys.readouterr()
    assert "together, as neighbours: east.laz, west.copc.laz\nlabelled alone: far.laz" in said.out
    assert said.err.endswith(f"not searched: {folder / 'old/town.laz'}\n")
    assert {path.name for path in folder.glob("out/[!.]*")} == {"east.laz", "east.wdp", "west.laz", "far.laz"}
    assert "far.laz" not in left_out([folder])  # nor are its own results named
    copy = laspy.read(folder / "out/far.laz")
    assert np.array_equal(copy.classification == 1, points.classification == 1)
    assert np.median(copy.HeightAboveGround[points.classification == 6]) > 3
    assert 0.5 < np.mean(copy.confidence) <= 1


@pytest.mark.parametrize(("option", "cause"), [({"keep": "2,water"}, "keep must be"), ({"crs": "4326"}, "crs must")])
def test_a_bad_option_is_refused(town, tmp_path, option, cause):
    with pytest.raises(InputError, match=cause):
        label([town], tmp_path / "out", **option)


def test_check_and_validate(town, tmp_path, capsys):
    assert check([town, tmp_path / "absent.laz"]) == 1
    said = capsys.readouterr()
    assert all(fact in said.out for fact in ("48 x 48 m", "UTM zone 28N", "x and y in metres", "pulses per square"))
    assert "absent.laz: cannot be read" in said.err
    for bbox, cause in (("1,2,3", "four numbers"), ("0,0,5,5", "covers 500000,4000000,500048,4000048")):
        with pytest.raises(InputError, match=cause):
            validate(town, {"bbox": bbox})


def test_labelling_imports_nothing_heavy():
    code = "import sys, fec_lib.study.commands.label, fec_lib.lidar.survey; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "pandas", "matplotlib", "rasterio", "geopandas", "skimage"} & set(loaded)


@pytest.mark.slow
def test_every_awkward_tile(shared, tmp_path, capsys):
    folder = shared / "data/awkward/lidar"
    assert label([folder], tmp_path) == 1
    said = capsys.readouterr()
    refused = {"degrees": "reproject", "zero_points": "no points", "truncated": "truncated or damaged"}
    for name, cause in refused.items():
        assert any(f"{name}.laz" in line and cause in line for line in said.err.splitlines())
    for name, note in (("no_crs", "metres were assumed"), ("single_returns", "returns carry no information")):
        assert any(f"{name}.laz" in line and note in line for line in said.out.splitlines())
    found = {path.stem: classes(path) for path in tmp_path.glob("*.laz")}
    assert found.keys() == {path.stem for path in folder.iterdir()} - refused.keys()

    reference, places = found["reference"], KDTree(laspy.read(folder / "reference.laz").xyz)
    for name in found.keys() - {"single_returns", "returns_zero"}:
        moved = name in ("shuffled", "lake_hole")
        rows = places.query(laspy.read(tmp_path / f"{name}.laz").xyz)[1] if moved else np.arange(len(reference))
        least = {"lake_hole": 0.95, "slope_15pct": 0.95, "unclassified": 1}.get(name, 0.98)
        assert np.mean(found[name][: len(rows)] == reference[rows]) >= least, name
    assert found["stray_origin"][-1] != 2
    assert sorted(found["noise_flagged"][-40:]) == [7] * 20 + [18] * 20
    assert (found["returns_zero"] == found["single_returns"]).all()
    assert {2, 5, 6} <= set(found["single_returns"])
    assert np.array_equal(*(laspy.read(place / "extra_bytes.laz").Reflectance for place in (folder, tmp_path)))


@pytest.mark.slow
def test_every_format_is_labelled_or_refused_in_a_line(shared, tmp_path, capfd):
    folder = shared / "data/formats"
    label([folder], tmp_path)
    refused = {"epsg_4326", "no-points", "simple1_4"}
    assert len(capfd.readouterr().err.splitlines()) == len(refused)
    for path in folder.glob("*.la[sz]"):
        copy = tmp_path / f"{path.stem.removesuffix('.copc')}{'_2' * (path.name == 'simple.copc.laz')}.laz"
        assert copy.exists() != (path.stem in refused)
        if path.stem not in refused:
            before = laspy.read(path, laz_backend=laspy.LazBackend.Laszip)
            after = laspy.read(copy)
            for name in set(before.point_format.dimension_names) - {"classification", "ExtraBytes"}:
                assert np.asarray(before[name]).tobytes() == np.asarray(after[name]).tobytes(), (path.name, name)
            assert np.array_equal(before.xyz, after.xyz)
            assert np.array_equal(before.classification, after.input_class)


@pytest.mark.slow
def test_faulty_headers_and_units(shared, tmp_path, capsys):
    names = ["clean.laz", "withheld.laz", "web_mercator_60N.laz", "depth_axis.laz", "latin1_description.las"]
    folder = shared / "data/faults/lidar"
    assert [label([folder / name], tmp_path) for name in [*names, "header_count_too_low.las"]] == [0] * 5 + [1]
    assert "header_count_too_low.las: it holds more points" in capsys.readouterr().err
    clean = classes(tmp_path / "clean.laz")
    for name in names[1:4]:
        assert np.mean(classes(tmp_path / name)[: len(clean)] == clean) >= 0.97, name


@pytest.mark.slow
def test_the_montpellier_tiles_agree_with_their_merger(shared, tmp_path):
    assert label([shared / "data/lidar/montpellier_tiles"], tmp_path) == 0
    whole, tiles = (
        laspy.read(shared / "data/lidar/montpellier.laz"),
        [laspy.read(path) for path in tmp_path.glob("*.laz")],
    )
    xyz = np.vstack([tile.xyz for tile in tiles])
    agree = (
        np.concatenate([np.array(tile.classification) for tile in tiles])
        == label_points(whole)[KDTree(whole.xyz).query(xyz)[1]]
    )
    near_seam = (np.abs((xyz[:, :2] + 25) % 50 - 25) < 2).any(axis=1)
    assert len(agree) == len(whole.points)
    assert agree.mean() > 0.99
    assert agree[near_seam].mean() > agree[~near_seam].mean() - 0.003
