import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. Tests that ask for it are skipped where it is absent."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """Keep the tests out of the user's cache, apart from pretrained weights, which are slow to download."""
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(users_cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@contextmanager
def launched_chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def chromium():
    with launched_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def browse():
    """A function that opens every page under a folder at a phone's width, checks it, and says what each shows."""

    def look(folder):
        seen, requests = {}, []
        with launched_chromium() as browser:
            tab = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
            tab.on("request", lambda request: requests.append(request.url))
            tab.on("console", lambda message: requests.append(message.text))  # Where a blocked request shows.
            for path in folder.rglob("*.html"):
                requests.clear()
                tab.goto(path.as_uri())
                assert [url for url in requests if not url.startswith("data:")] == [tab.url], path
                assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), path
                assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
                for link in map(urlparse, tab.evaluate("[...document.links].map(link => link.href)")):
                    assert link.scheme != "file" or Path(unquote(link.path)).exists(), (path, link)
                seen[path] = tab.evaluate(
                    """({heading: document.querySelector("h1").innerText, text: document.body.innerText,
                        images: document.images.length, formulas: document.querySelectorAll("math").length})"""
                )
                assert not re.search(
                    r"(?<![\w.,])(1 (photo|point|tile|class|building|tree)e?s\b|-0\.0+\b)", seen[path]["text"]
                ), path
        return seen

    return look


@pytest.fixture
def compile_latex(tmp_path):
    """A function that compiles tables in an A4 article, and returns the log's lines on whatever does not fit."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")

    def overruns(tables):
        body = "\\clearpage\n".join(tables)
        source = (
            f"\\documentclass[a4paper]{{article}}\\usepackage{{booktabs}}\\begin{{document}}{body}\\end{{document}}"
        )
        (tmp_path / "tables.tex").write_text(source, "utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "tables.tex"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.decode(errors="replace")
        return re.findall(r"^(?:!|Overfull|LaTeX Warning: (?:Float too large|.*multiply.defined)).*", log, re.M)

    return overruns
