"""A notebook's one way to show things and to save them.

Under the data set's folder a page writes `tables/`, `figures/` and `records/<notebook>.json`, from which the index
and RESULTS.md are made. Names of tables and figures are shared by all the notebooks of a data set.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from PIL.Image import Image

from fec_lib.errors import InputError
from fec_lib.files import OutputFolder, as_bytes, numbered
from fec_lib.parallel import use_cluster
from fec_lib.study.cache import Cache, versions
from fec_lib.study.claims import Claim
from fec_lib.study.demo import is_synthetic
from fec_lib.study.report import drawing, latex, markup
from fec_lib.study.report.figures import figure_files, jpeg, shows_photos, use_style
from fec_lib.study.report.records import INTERACTIVE, hardware, now
from fec_lib.study.report.verdicts import claim_record, claim_rows
from fec_lib.study.running.parameters import project_folder, project_path

SYNTHETIC = "Synthetic data"


class Page:
    """What one notebook shows about one data set.

    Parameters
    ----------
    out : str or Path
        The data set's folder. If empty, it is `reports/run/interactive/<dataset>`, where no report is disturbed.
    notebook : str
        The notebook's name, without `.ipynb`.
    dataset : str
        The data set's name.
    data : Path, optional
        The folder or file that the notebook reads. Results of other data are never replaced.
    study : {"", "scenes", "lidar"}
        Whose paper the page belongs to.
    synthetic : bool, optional
        By default, whether `data` is a copy of the demo.
    parameters : dict, optional
        For the page's record.
    scheduler : str
        The address of a Dask scheduler to spread work over.

    Attributes
    ----------
    memo : Cache
        The disk cache.
    folder : Path
        Where the files go. Write into it only through `file`.
    """

    def __init__(
        self,
        out: str | Path,
        notebook: str,
        *,
        dataset: str,
        data: Path | None = None,
        study: str = "",
        synthetic: bool | None = None,
        parameters: Mapping[str, Any] | None = None,
        scheduler: str = "",
    ) -> None:
        self.notebook, self.dataset, self.data = notebook, dataset, data
        self.synthetic = bool(data and is_synthetic(data)) if synthetic is None else synthetic
        self.folder = project_path(out) if out else _interactive_folder(dataset, data)
        if study == "scenes" and data and self.folder.resolve().is_relative_to(data.resolve()):
            raise InputError(f"{self.folder} is inside the photo folder, and would become a class; set another out")
        self._output = OutputFolder(self.folder)
        self._output.prepare()
        self.memo = Cache()
        self._record: dict[str, Any] = {
            "notebook": notebook,
            "dataset": dataset,
            "study": study,
            "synthetic": self.synthetic,
            "parameters": _recorded(parameters or {}),
            "versions": versions(),
            "hardware": hardware(),
            "answer": None,
            "warnings": [],
            "claims": {},
            "tables": {},
            "figures": {},
            "results": [],
        }
        use_style()
        use_cluster(scheduler)
        self._save()
        if self.synthetic:
            notice = "> **Synthetic data.** {name} is generated: it shows the method at work, and judges no paper."
            self.say(notice, name=dataset)

    def say(self, template: str, /, **values: Any) -> None:
        """Show Markdown. Values fill fields such as `{name}` or `{share:.1f}`, and stay text whatever they hold."""
        _show(markup.prose(template, **values))

    def warn(self, text: str) -> None:
        """Show a warning about the data, in plain text. The index repeats it."""
        self._record["warnings"].append(text)
        self.say("> **Warning.** {text}", text=text)

    def answer(self, template: str, /, **values: Any) -> None:
        """Like `say`, for the closing answer, which the index repeats. Call it last: it marks the page finished."""
        self._record |= {"answer": markup.prose(template, **values), "finished": now()}
        self._save()
        _show(f'<div class="answer">{self._record["answer"]}</div>')
        _show(f'<p class="saved-in">The files are in <code>{markup.html_text(self.folder)}</code>.</p>')

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """Yield a path to write a result to, such as "model.npz". It goes into `folder`, and the index links to it."""
        with self._output.write(name, self.data) as draft:
            yield draft
        self.link(name)

    def link(self, *names: str) -> None:
        """List results that are already in `folder`, so that the report links to them."""
        self._record["results"] = list(dict.fromkeys([*self._record["results"], *names]))
        self._save()

    def figure(
        self,
        figure: Figure,
        name: str,
        caption: str,
        *,
        photos: bool | None = None,
        headline: bool = False,
        picture: bool = False,
    ) -> None:
        """Show a figure, and save it under `figures/`: as JPEG if it shows photos, otherwise as PNG and PDF.

        Parameters
        ----------
        figure : matplotlib.figure.Figure
        name : str
            The files' stem.
        caption : str
            A sentence that says what it shows, in plain text.
        photos : bool, optional
            By default, whether it has an RGB image.
        headline : bool
            Whether the plot belongs in the summary of the study.
        picture : bool
            Whether it stands for the data set's result in the index.
        """
        photos = shows_photos(figure) if photos is None else photos
        stamp = f"{SYNTHETIC}: {self.dataset}" if self.synthetic else ""
        caption, bitmap = self._labelled(caption), "jpg" if photos else "png"
        self._record["figures"][name] = {
            "caption": caption,
            "photos": photos,
            "headline": headline and not photos,
            "picture": picture,
            "file": f"figures/{name}.{bitmap}",
        }

        def keep(show: Callable[..., object], formats: drawing.Files) -> None:
            files = {f"figures/{name}.{suffix}": content for suffix, content in formats.items()}
            self._save(files)
            show({"text/html": markup.html_figure(formats[bitmap], caption, list(files), photos)}, raw=True)

        plt.close(figure)
        draw = partial(figure_files, figure, photos=photos, stamp=stamp)
        if drawing.drawer and not photos:  # Photos are as quick to save as to send.
            place = display({"text/html": ""}, raw=True, display_id=True)
            drawing.drawer.submit(draw, partial(keep, place.update))
        else:
            keep(display, draw())

    def gallery(self, groups: Mapping[str, Sequence[tuple[Image, str]]], caption: str) -> None:
        """Show many small photos, each with a few words, in groups that fold. They are shown at half their size."""
        jpegs = {title: [(jpeg(image), words) for image, words in pictures] for title, pictures in groups.items()}
        _show(markup.html_gallery(jpegs, self._labelled(caption)))

    def table(
        self,
        frame: pd.DataFrame,
        name: str,
        caption: str,
        *,
        headline: bool = False,
        show: bool = True,
        quoted: bool = False,
    ) -> None:
        """Show a table, and save it under `tables/` as CSV and LaTeX.

        Parameters
        ----------
        frame : pandas.DataFrame
            An index of bare row numbers is left out.
        name : str
            The files' stem.
        caption : str
            A sentence that says what it shows, in plain text.
        headline : bool
            Whether it belongs in the summary of the study.
        show : bool
            If false, it is only saved.
        quoted : bool
            Whether its figures come from other work, and so are not labelled as synthetic.
        """
        rows, caption = table_rows(frame), caption if quoted else self._labelled(caption)
        is_read_again = show or headline
        self._record["tables"][name] = {"caption": caption, "headline": headline, "rows": rows if is_read_again else []}
        files = self._table_files(rows, name, caption)
        self._save(files)
        if show:
            _show(markup.html_table(rows, caption, list(files)))

    def claims(self, claims: Sequence[Claim]) -> None:
        """Show claims with their verdicts. All of a page's claims are saved as one table, and go into the index."""
        judged = {claim.statement: claim_record(claim, self.synthetic) for claim in claims}
        self._record["claims"] |= judged
        caption = self._labelled("The verdict, and the paired 95% intervals behind it.")
        files = self._table_files(claim_rows([self._record]), f"{self.notebook}_claims", caption)
        self._save(files)
        _show(markup.html_claims(judged, caption, list(files)))

    def _labelled(self, caption: str) -> str:
        return f"{SYNTHETIC}. {caption}" if self.synthetic else caption

    def _table_files(self, rows: markup.Table, name: str, caption: str) -> dict[str, bytes]:
        return {
            f"tables/{name}.csv": as_bytes(markup.csv_table(rows)),
            f"tables/{name}.tex": as_bytes(latex.latex_table(rows, caption, f"{self.dataset}-{name}")),
        }

    def _save(self, files: Mapping[str, bytes] | None = None) -> None:
        record = json.dumps(self._record | {"stages": list(self.memo.stages.values())}, indent=1, default=str)
        self._output.replace({**(files or {}), f"records/{self.notebook}.json": record.encode()}, source=self.data)


def table_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """A header, then the body in plain Python values. An index of bare row numbers is left out."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index.dtype):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    header = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    body = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [header, *([value.item() if hasattr(value, "item") else value for value in row] for row in body)]


def _interactive_folder(dataset: str, data: Path | None) -> Path:
    """Two data sets of one name get a folder each."""
    folders = (project_folder() / "reports" / "run" / INTERACTIVE / name for name in numbered(dataset))
    return next(folder for folder in folders if not OutputFolder(folder).holds_another_source(data))


def _recorded(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Without the places, which belong to one machine."""
    places = ("data", "out", "against", "examples", "example_photo", "model", "reports")
    return {name: value for name, value in parameters.items() if name not in places and value is not None}


def _show(content: str) -> None:
    display({"text/html": content}, raw=True)
