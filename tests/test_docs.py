"""The manual's links lead somewhere, and its examples run."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

import fec_lib
from docs.write_api import api_page, own_methods, parsed
from fec_lib.study.demo import demo_scenes, demo_towns

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / unquote(target)).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    photos = sorted(demo_scenes().rglob("*.jpg"))
    for photo in photos:
        (tmp_path / "photos" / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "photos" / photo.parent.name / f"{photo.parents[1].name}_{photo.name}")
    shutil.copy(photos[0], tmp_path / "new_photo.jpg")
    shutil.copy(demo_towns()[0], tmp_path / "tile.laz")
    (tmp_path / "survey").mkdir()
    for number, town in enumerate(demo_towns()):
        shutil.copy(town, tmp_path / "survey" / f"tile_{number}.laz")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in (["bash", "-euc", blocks(page, "sh")], [sys.executable, "-c", blocks(page, "python")]):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_the_api_page_is_that_of_the_docstrings():
    assert (ROOT / "docs/api.md").read_text("utf-8") == api_page(), "run make api"


@pytest.mark.parametrize("name", fec_lib.__all__)
def test_a_public_name_documents_its_parameters_and_gives_an_example(name):
    thing = getattr(fec_lib, name)
    assert ">>>" in thing.__doc__
    if not name.endswith("Error"):
        for member in [thing, *own_methods(thing).values()]:
            documented = {one.strip("* ") for entry in parsed(member)["Parameters"] for one in entry.name.split(",")}
            assert set(inspect.signature(member).parameters) - {"self"} <= documented, member
