"""`make example`: the study's pages, small enough to commit, and without any real photo."""

import base64
import io
import re
import sys
from pathlib import Path
from urllib.parse import unquote

from PIL import Image

from fec_lib.errors import FecError
from fec_lib.study.commands.results import replace_committed
from fec_lib.study.demo import demo_scenes
from fec_lib.study.report import site
from fec_lib.study.report.records import Record, read_runs
from fec_lib.study.running import plan, runner
from fec_lib.study.running.notebooks import NOTEBOOKS

MOST_BYTES = 8_000_000
_WIDEST_IMAGE = 1200  # pixels
_LARGEST_DOWNLOAD = 4_000  # bytes; a table up to this size travels inside its page
_PHOTO_FIGURE = re.compile(r'<figure class="photos">.*?</figure>', re.S)
_LEFT_OUT = '<p class="terms">A figure of photos is left out here, as the photos are not ours to share.</p>'


def write_example(reports: Path, tile: Path | None = None) -> None:
    """Add the demo's photos, and `tile` if it is there, to the finished results, and write `reports/example`."""
    results = reports / "run" / "results"
    jobs = [
        *(plan.plan_study("lidar", [tile], {}, full=True) if tile and tile.exists() else []),
        *plan.plan_study("scenes", [demo_scenes()], {}),
        plan.lone_job("scenes", "synthetic_discovery", None, NOTEBOOKS / "discover.ipynb", {}),
        plan.overview_job(),
    ]
    runner.run(jobs, results)
    files = {f"example/{place}": content for place, content in shareable(results).items()}
    replace_committed(reports, files, lambda place: place.startswith("example/"))


def shareable(out: Path, most_bytes: int = MOST_BYTES) -> dict[str, bytes]:
    """The pages of the report in `out`, each complete in itself, with images of the best quality that fits."""
    runs = read_runs(out)

    def read_picture(place: str) -> bytes | None:
        is_ours_to_share = place.endswith(".png") or (
            place.endswith(".jpg") and not _has_real_photos(runs[place.split("/")[0]])
        )
        return (out / place).read_bytes() if is_ours_to_share else None

    pages = {"index.html": _self_contained(site.index_html(runs, read_picture), out)}
    for name, run in runs.items():
        for page in run["pages"]:
            place = f"{name}/{page['notebook']}.html"
            text = (out / place).read_text("utf-8")
            if _has_real_photos(run):
                text = _PHOTO_FIGURE.sub(_LEFT_OUT, text)
                if "data:image/jpeg" in text:
                    raise FecError(f"{place} shows a photo outside a figure")
            pages[place] = _self_contained(text, out / name)
    for quality in (65, 45, 30):
        small = {place: _with_webp(page, quality).encode() for place, page in pages.items()}
        if sum(map(len, small.values())) <= most_bytes:
            return small
    raise FecError(f"the example's pages do not fit in {most_bytes:,} bytes")


def _has_real_photos(run: Record) -> bool:
    return run["study"] == "scenes" and not run["synthetic"]


def _self_contained(page: str, folder: Path) -> str:
    """Small tables become part of their links. Links to other files go."""

    def download(link: re.Match[str]) -> str:
        file = folder / unquote(link[1])
        if file.suffix not in (".csv", ".tex") or file.stat().st_size > _LARGEST_DOWNLOAD:
            return ""
        address = f"data:text/plain;base64,{base64.b64encode(file.read_bytes()).decode()}"
        return f' <a class="download" href="{address}" download="{Path(link[1]).name}">{link[2]}</a>'

    page = re.sub(r'<(details|p) class="files">.*?</\1>', "", page, flags=re.S)
    page = re.sub(r' <a class="download" href="([^"]+)" download>(.*?)</a>', download, page)
    return re.sub(r'<a href="(?!https?:|#)(?![^"]*\.html")[^"]*">(.*?)</a>', r"\1", page, flags=re.S)


def _with_webp(page: str, quality: int) -> str:
    def encode(found: re.Match[str]) -> str:
        image, small = Image.open(io.BytesIO(base64.b64decode(found[1]))).convert("RGB"), io.BytesIO()
        image.thumbnail((_WIDEST_IMAGE, image.height))
        image.save(small, "webp", quality=quality)
        return "data:image/webp;base64," + base64.b64encode(small.getvalue()).decode()

    return re.sub(r"data:image/\w+;base64,([\w+/=]+)", encode, page)


if __name__ == "__main__":
    try:
        write_example(Path("reports"), *map(Path, sys.argv[1:]))
    except FecError as error:
        sys.exit(str(error))
