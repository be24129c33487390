"""A notebook's one way to show things and to save them.

Under the data set's folder a page writes `tables/`, `figures/` and `records/<notebook>.json`, from which the index
and RESULTS.md are made. Names of tables and figures are shared by all the notebooks of a data set.
"""

import base64
import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from fec_lib.files import write_json
from fec_lib.parallel import use_cluster
from fec_lib.recipe import checked
from fec_lib.study.cache import Cache, versions
from fec_lib.study.claims import Claim
from fec_lib.study.report import markup
from fec_lib.study.report.figures import save_figure, shows_photos, use_style
from fec_lib.study.report.records import NO_VERDICT, claim_rows, hardware, save_table

SYNTHETIC = "Synthetic data"


class Page:
    """What one notebook shows about one data set.

    `out` is the data set's folder; if empty, it is `reports/run/interactive/<dataset>`, where no report is
    disturbed. `memo` is the disk cache, and `folder` takes any other file.
    """

    def __init__(
        self,
        out: str | Path,
        notebook: str,
        *,
        dataset: str,
        synthetic: bool = False,
        parameters: Mapping[str, Any] | None = None,
        scheduler: str = "",
    ) -> None:
        self.folder = Path(out) if out else project_folder() / "reports" / "run" / "interactive" / dataset
        self.notebook, self.dataset, self.synthetic = notebook, dataset, checked("synthetic", synthetic, bool)
        self.memo = Cache()
        self._record: dict[str, Any] = {
            "notebook": notebook,
            "dataset": dataset,
            "synthetic": self.synthetic,
            "parameters": {k: v for k, v in (parameters or {}).items() if k not in ("data", "out") and v is not None},
            "versions": versions(),
            "hardware": hardware(),
            "answer": None,
            "claims": {},
            "tables": {},
            "figures": {},
        }
        use_style()
        use_cluster(scheduler)
        self._save()
        if self.synthetic:
            self.say(
                "> **Synthetic data.** {name} is generated: it shows the method at work, and judges no paper.",
                name=dataset,
            )

    def say(self, template: str, /, **values: Any) -> None:
        """Show Markdown. Values fill fields such as `{name}` or `{share:.1f}`, and stay text whatever they hold."""
        _show(markup.prose(template, **values))

    def answer(self, template: str, /, **values: Any) -> None:
        """Like `say`, for the closing answer, which the index repeats. Call it last: it marks the page finished."""
        self._record["answer"] = markup.prose(template, **values)
        self._save()
        _show(f'<div class="answer">{self._record["answer"]}</div>')

    def figure(
        self, figure: Figure, name: str, caption: str, *, photos: bool | None = None, headline: bool = False
    ) -> None:
        """Show a figure, and save it under `figures/`: as JPEG if it shows photos, otherwise as PNG and PDF.

        A figure with an RGB image counts as photos unless `photos` says otherwise. `headline` puts a plot
        into RESULTS.md.
        """
        photos = shows_photos(figure) if photos is None else photos
        stamp = f"{SYNTHETIC}: {self.dataset}" if self.synthetic else ""
        path = save_figure(figure, self.folder / "figures" / name, photos=photos, stamp=stamp)
        plt.close(figure)
        caption = self._labelled(caption)
        self._record["figures"][name] = {"caption": caption, "photos": photos, "headline": headline and not photos}
        self._save()
        source = f"data:image/{'jpeg' if photos else 'png'};base64,{base64.b64encode(path.read_bytes()).decode()}"
        image = f'<img src="{source}" alt="{html.escape(caption)}">'
        _show(f"<figure>{image}<figcaption>{markup.html_text(caption)}</figcaption></figure>")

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
        """Show a table, and save it under `tables/` as CSV and LaTeX. An index of bare row numbers is left out.

        `headline` puts it into RESULTS.md. `show=False` only saves it. `quoted` figures come from other work, and
        so are not labelled as synthetic.
        """
        rows, caption = _rows(frame), caption if quoted else self._labelled(caption)
        save_table(rows, self.folder / "tables" / name, caption)
        self._record["tables"][name] = {"caption": caption, "headline": headline, "rows": rows}
        self._save()
        if show:
            _show(markup.html_table(rows, caption))

    def claims(self, claims: Sequence[Claim]) -> None:
        """Show claims with their verdicts. All of a page's claims are saved as one table, and go into the index."""
        judged = {
            claim.statement: {
                "experiment": claim.experiment,
                "verdict": NO_VERDICT if self.synthetic else claim.verdict,
                "checks": [
                    {"measure": check.measure, "rule": check.rule, **check.interval._asdict()} for check in claim.checks
                ],
            }
            for claim in claims
        }
        self._record["claims"] |= judged
        caption = self._labelled("Claims, with paired 95% intervals.")
        save_table(claim_rows([self._record]), self.folder / "tables" / f"{self.notebook}_claims", caption)
        self._save()
        _show(markup.html_table(claim_rows([self._record | {"claims": judged}]), caption))

    def _labelled(self, caption: str) -> str:
        return f"{SYNTHETIC}. {caption}" if self.synthetic else caption

    def _save(self) -> None:
        stages = list(self.memo.stages.values())
        write_json(self.folder / "records" / f"{self.notebook}.json", self._record | {"stages": stages})


def project_folder() -> Path:
    """The folder that holds `notebooks/` if the kernel runs inside that, otherwise the working folder."""
    here = Path.cwd()
    return next((folder.parent for folder in (here, here.parent) if folder.name == "notebooks"), here)


def _show(content: str) -> None:
    display({"text/html": content}, raw=True)


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index.dtype):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    header = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    body = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [header, *([value.item() if hasattr(value, "item") else value for value in row] for row in body)]
