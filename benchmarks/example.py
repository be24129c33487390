"""`make example`: the pages of the demo and of one real tile, small enough to commit."""

import base64
import io
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image

from fec_lib.errors import FecError
from fec_lib.files import OutputFolder
from fec_lib.study.running import plan, runner

MOST_BYTES = 5_000_000


def write_example(tile: Path, reports: Path) -> None:
    run_folder = reports / "run" / "example"
    with tempfile.TemporaryDirectory() as no_data:
        *demo, overview = plan.plan_everything(Path(no_data), {}, run_folder)
    jobs = [*plan.plan_study("lidar", [tile], {}, full=True), *demo, overview]
    runner.run(jobs, run_folder)
    places = [f"{job.name}/{notebook.stem}.html" for job in jobs for notebook in job.notebooks]
    pages = {place: (run_folder / place).read_text("utf-8") for place in [*places, "index.html"]}
    OutputFolder(reports / "example").replace(shrunk(pages), is_outdated=lambda place: True)


def shrunk(pages: dict[str, str], most_bytes: int = MOST_BYTES) -> dict[str, bytes]:
    """The pages without their links to files, and with their images as WebP of the best quality that fits."""
    pages = {place: re.sub(r'<details id="files">.*?</details>', "", page, flags=re.S) for place, page in pages.items()}
    for quality in (85, 70, 55, 40, 25):
        small = {place: _with_webp(page, quality).encode() for place, page in pages.items()}
        if sum(map(len, small.values())) <= most_bytes:
            return small
    raise FecError(f"the example's pages do not fit in {most_bytes:,} bytes")


def _with_webp(page: str, quality: int) -> str:
    def encode(found: re.Match[str]) -> str:
        small = io.BytesIO()
        Image.open(io.BytesIO(base64.b64decode(found[1]))).convert("RGB").save(small, "webp", quality=quality)
        return "data:image/webp;base64," + base64.b64encode(small.getvalue()).decode()

    return re.sub(r"data:image/\w+;base64,([\w+/=]+)", encode, page)


if __name__ == "__main__":
    try:
        write_example(Path(sys.argv[1]), Path("reports"))
    except FecError as error:
        sys.exit(str(error))
