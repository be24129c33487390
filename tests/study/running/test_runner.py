"""The runner, its pages and RESULTS.md, on stand-in notebooks."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import psutil
import pytest
from PIL import Image

from benchmarks.example import shareable
from fec_lib.files import read_json
from fec_lib.study.commands.cli import main
from fec_lib.study.running import notebooks, plan, runner
from fec_lib.study.running.notebooks import NOTEBOOKS

NAME = "my <b> $set$ {x} #1"
PARAMETERS = 'data: str = ""\nout: str = ""\nseed: int = 0\nrecipes: str = "paper"\nstop: str = ""\nloud: bool = True'
REPORTING = """
import sys, warnings
from pathlib import Path
import matplotlib.pyplot as plt, pandas as pd
from fec_lib.study.claims import Claim, beats, paired_interval
from fec_lib.study.report.page import Page
page = Page(out, "4_stand_in", dataset=Path(data).name)
warnings.warn("not for the report")
print("read", data, "into", out)
page.table(pd.DataFrame({"method": ["paper"], "accuracy": [61.25]}), "accuracy", "Accuracy.")
page.figure(plt.plot([1, 2])[0].figure, "line", "A line.", headline=True)
plt.imshow([[[0.0, 0.5, 1.0]]])
page.figure(plt.gcf(), "photo", "A photo.", headline=True, picture=True)
page.claims([Claim("It wins", "three seeds", [beats(paired_interval([5, 6, 5]), "gap")], "Section 1")])
with page.file("seen.txt") as draft:
    draft.write_text(repr([sys.executable, loud, seed, parts_per_class, stop]))
page.answer("{name} is done.", name=page.dataset)
"""
PLAIN = """
import os, pathlib, time
pathlib.Path(out, "result.txt").write_text(str(seed))
if stop == "fail":
    raise RuntimeError("out of luck")
if stop == "full":
    raise OSError(28, "No space left on device")
if stop == "die":
    os._exit(1)
if stop:
    pathlib.Path(stop).write_text(str(os.getpid()))
    time.sleep(120)
"""


def write_notebook(path, code):
    prose = "# A question?\nIs $x^2$ large? See [this page](4_stand_in.ipynb), not [that](../../docs/none.md)."
    cells = [nbformat.v4.new_markdown_cell(prose), *map(nbformat.v4.new_code_cell, [PARAMETERS, code])]
    cells[1].metadata.tags = ["parameters"]
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}), path)


KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def write_photos(folder):
    random = np.random.default_rng(0)
    for label in "ab":
        (folder / label).mkdir(parents=True)
        for i in range(5):
            Image.fromarray(random.integers(0, 255, (64, 64, 3), dtype=np.uint8)).save(folder / label / f"{i}.png")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A finished run, on a machine whose `python3` kernel is another program."""
    root = tmp_path_factory.mktemp("report")
    write_notebook(root / "copies/scenes/4_stand_in.ipynb", REPORTING)
    (root / "kernels/python3").mkdir(parents=True)
    (root / "kernels/python3/kernel.json").write_text(json.dumps(KERNEL | {"argv": ["false"]}))
    out = root / "reports/run/results"
    command = ["scenes", str(write_photos(root / NAME)), "--out", str(out), "--notebooks", str(root / "copies")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(root))
        assert main([*command, "-p", "loud", "false", "-p", "parts_per_class", "7", "-p", "stop", '-1,"\\']) == 0
    return out


@pytest.fixture
def command(tmp_path):
    write_notebook(tmp_path / "copies/scenes/1_plain.ipynb", PLAIN)
    places = [write_photos(tmp_path / "photos"), "--out", tmp_path / "out", "--notebooks", tmp_path / "copies"]
    return ["scenes", *map(str, places)]


def test_parameters_arrive_typed_in_this_interpreter(report):
    assert (report / NAME / "seen.txt").read_text() == repr([sys.executable, False, 0, 7, '-1,"\\'])


def test_the_run_is_recorded(report):
    run = read_json(report / NAME / "run.json")
    assert Path(run["data"]).name == NAME and run["seed"] == 0 and run["parameters"]["parts_per_class"] == 7
    assert run["versions"]["numpy"] == np.__version__ and run["pages"][0]["seconds"] > 0


def test_pages_hold_no_warning_and_no_local_path(report):
    page = (report / NAME / "4_stand_in.html").read_text("utf-8")
    assert "<pre>read my &lt;b&gt;" in page and "UserWarning" not in page
    assert str(report.parents[2]) not in page + (report / "index.html").read_text("utf-8")


def test_pages_work_offline_in_a_browser(report, browse):
    pages = browse(report)
    index, page = pages[report / "index.html"], pages[report / NAME / "4_stand_in.html"]
    assert index["heading"] == "Your results" and f"{NAME} is done." in index["text"] and index["images"] == 1
    assert "It wins\tSection 1\tholds" in index["text"] and "MIT Indoor 67" not in index["text"]
    assert "has only 4 training photos" in index["text"] and "Files: seen.txt" in index["text"]
    assert page["images"] == 2 and page["formulas"] == 1 and "import" not in page["text"]


def test_on_a_phone_a_figure_opens_at_full_size_and_the_theme_follows_the_system(report, chromium):
    tab = chromium.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
    tab.goto((report / NAME / "4_stand_in.html").as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"
    image = tab.locator("img").first
    assert image.bounding_box()["width"] < 390
    image.click()
    assert image.bounding_box()["width"] == image.evaluate("image => image.naturalWidth") > 390
    tab.get_by_text("Close").first.click()
    assert image.bounding_box()["width"] < 390
    assert tab.locator("figcaption .download").all_inner_texts() == [
        "CSV",
        "LaTeX",
        "PNG",
        "PDF",
        "JPEG",
        "CSV",
        "LaTeX",
    ]
    assert tab.locator("[rel=prev], [rel=next]").count() == 2
    tab.emulate_media(media="print")
    assert tab.locator(".table").first.evaluate("table => getComputedStyle(table).maxHeight") == "none"


def test_the_example_keeps_plots_and_tables_but_no_real_photo(report, tmp_path, browse):
    for place, data in shareable(report).items():
        (tmp_path / place).parent.mkdir(exist_ok=True)
        (tmp_path / place).write_bytes(data)
    pages = browse(tmp_path)
    page = pages[tmp_path / NAME / "4_stand_in.html"]
    assert page["images"] == 1 and "A line." in page["text"] and "Accuracy. CSV LaTeX" in page["text"]
    assert pages[tmp_path / "index.html"]["images"] == 0
    with pytest.raises(Exception, match="do not fit"):
        shareable(report, most_bytes=1000)


def test_results_come_from_the_records_without_photos_or_paths(report):
    reports = report.parents[1]
    assert main(["results", "--out", str(reports)]) == 0
    text = (reports / "RESULTS.md").read_text("utf-8")
    assert text.index("| It wins | Section 1 | holds |") < text.index("| paper | 61.2 |")
    assert not list(reports.glob("plots/*photo*")) and str(reports.parent) not in text
    assert (reports / "tables/scenes_accuracy.csv").read_text() == f"data set,method,accuracy\n{NAME},paper,61.25\n"


def test_of_two_simultaneous_reports_with_one_name_the_later_is_refused(command, tmp_path, monkeypatch, capsys):
    other = ["scenes", str(write_photos(tmp_path / "other/photos")), *command[2:]]

    def finish_the_other_meanwhile(*args):
        monkeypatch.setattr(runner, "_execute", lambda *args: runner.Finished("", {"result.txt": b"quick"}))
        assert main(other) == 0
        return runner.Finished("", {"result.txt": b"slow"})

    monkeypatch.setattr(runner, "_execute", finish_the_other_meanwhile)
    assert main(command) == 1
    assert "holds the report of" in capsys.readouterr().err
    assert (tmp_path / "out/photos/result.txt").read_text() == "quick"


def test_a_long_temporary_folder_and_an_unwritable_home(command, tmp_path):
    (long := tmp_path / ("t" * 120)).mkdir()
    (tmp_path / "home").touch()  # Not even root can make a folder inside a file.
    environment = os.environ | {"TMPDIR": str(long), "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    subprocess.run([sys.executable, "-m", "fec_lib.study.commands.cli", *command], env=environment, check=True)
    assert (tmp_path / "out/photos/result.txt").read_text() == "0" and not list(long.iterdir())


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["-p", "part_per_class", "3"], "unknown parameter 'part_per_class'"),
        (["-p", "parts_per_class", "many"], "parts_per_class must be a whole number"),
        (["-p", "parts_per_class", "-4"], "parts_per_class must be"),
        (["-p", "seed", "1.5"], "seed must be a whole number"),
        (["-p", "loud", "maybe"], "loud must be true or false"),
        (["-p", "recipes", "best"], "recipe must be one of paper, improved"),
        (["-p", "out", "elsewhere"], "unknown parameter 'out'"),
        (["--out", "photos/report"], "among the data"),
        (["--out", "."], "among the data"),
        (["--out", "copies/scenes/1_plain.ipynb"], "is a file"),
        (["--notebooks", "photos"], "no numbered notebook"),
    ],
)
def test_bad_input_stops_before_any_notebook(command, tmp_path, monkeypatch, capsys, extra, cause):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert main(command + extra) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and contents(tmp_path) == before


@pytest.mark.parametrize("removed", ["photos", "photos/b"])
def test_a_missing_folder_or_a_single_class_is_one_line(command, tmp_path, capsys, removed):
    shutil.rmtree(tmp_path / removed)
    assert main(command) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1 and not (tmp_path / "out").exists()


def test_a_failed_run_leaves_the_last_good_report(command, tmp_path, capsys):
    assert main(command) == 0
    good = contents(tmp_path / "out")
    for stop, cause in {
        "fail": "RuntimeError: out of luck",
        "die": "the kernel died",
        "full": "the disk is full",
    }.items():
        assert main([*command, "-p", "seed", "1", "-p", "stop", stop]) == 1
        assert cause in capsys.readouterr().err.splitlines()[-1]
        assert contents(tmp_path / "out") == good
    assert main(["scenes", str(write_photos(tmp_path / "other/photos")), *command[2:]]) == 1
    assert "holds the report of" in capsys.readouterr().err


@pytest.mark.parametrize("how", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_an_interrupted_run_does_not_look_finished_and_leaves_no_kernel(command, tmp_path, how):
    started = tmp_path / "started"
    process = subprocess.Popen(
        [sys.executable, "-m", "fec_lib.study.commands.cli", *command, "-p", "stop", started],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job inherits SIG_IGN
    )
    while not started.exists():
        assert process.poll() is None
        time.sleep(0.05)
    kernels = psutil.Process(process.pid).children()
    process.send_signal(how)
    assert process.wait(60) == (130 if how == signal.SIGINT else -how)
    assert not list((tmp_path / "out").glob("[!.]*"))
    assert all(kernel.status() == "zombie" for kernel in psutil.wait_procs(kernels, timeout=20)[1])


def test_a_page_is_reused_until_a_photo_or_parameter_changes(command, tmp_path, monkeypatch):
    executed = []
    monkeypatch.setattr(notebooks, "NOTEBOOKS", tmp_path / "copies")
    monkeypatch.setattr(runner, "_execute", lambda *args: executed.append(1) or runner.Finished("", {}))

    def runs(*extra):
        executed.clear()
        assert main([*command, *extra]) == 0
        return bool(executed)

    assert [runs(), runs(), runs("--out", str(tmp_path / "new")), runs("-p", "seed", "1")] == [True, False, False, True]
    photo = tmp_path / "photos/a/0.png"
    before = photo.stat()
    Image.open(photo).rotate(90).save(photo)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [runs(), runs()] == [True, False]
    monkeypatch.setattr(notebooks, "NOTEBOOKS", NOTEBOOKS)
    assert runs(), "a user's copy always runs"


def test_only_the_studys_own_files_are_replaced_or_deleted(command, tmp_path, monkeypatch):
    out = tmp_path / "out"

    def run(files, *arguments):
        monkeypatch.setattr(runner, "_execute", lambda *args: runner.Finished("", files))
        assert main(list(arguments or command)) == 0

    (out / "photos").mkdir(parents=True)
    (out / "index.html").write_text("mine")
    (out / "photos/notes.txt").write_text("mine")
    run({"old.csv": b"1", "edited.csv": b"1", "dropped.csv": b"1", "same.csv": b"1"})
    (out / "photos/edited.csv").write_text("mine")
    (out / "photos/dropped.csv").write_text("mine")
    run({"edited.csv": b"2", "same.csv": b"2"})
    mine = {path.name for path, data in contents(out).items() if data == b"mine"}
    assert mine == {"index.kept-1.html", "notes.txt", "edited.kept-1.csv", "dropped.csv"}
    assert (out / "photos/same.csv").read_text() == "2" and not (out / "photos/old.csv").exists()

    twins = [str(write_photos(tmp_path / parent / "twin")) for parent in "xy"]
    run({}, "scenes", *twins, *command[2:])
    assert all(
        f'href="{name}/1_plain.html"' in (out / "index.html").read_text() for name in ("photos", "twin", "twin-2")
    )


def test_empty_and_hidden_folders_are_no_data_sets(tmp_path):
    (tmp_path / "outdoor_sight_20/big_ben").mkdir(parents=True)
    (tmp_path / "outdoor_sight_20/big_ben/.DS_Store").touch()
    for name in (".fetch-1", "lidar", "mine"):
        write_photos(tmp_path / name)
    assert plan.scene_sets_in(tmp_path) == [tmp_path / "mine"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fec_lib.study.commands.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout and "numpy" not in done.stderr
