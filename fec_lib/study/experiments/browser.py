"""The widgets of `browse.ipynb`: pick a class, a part and a photo, and see members, detections and the heat map."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ipywidgets as widgets
from matplotlib.figure import Figure

from fec_lib.errors import InputError
from fec_lib.scenes.estimators import PartsClassifier
from fec_lib.scenes.photos.listing import photos_below, printable
from fec_lib.scenes.plots.elements import in_their_photos
from fec_lib.scenes.plots.explanations import part_in_photo
from fec_lib.study.report.markup import html_text
from fec_lib.study.running.parameters import project_path

_MOST_SEARCHED = 40  # photos of a class, so that a change of class takes under a second
_OWN = "yours"


class Browser(widgets.VBox):
    """Menus for a class, one of its parts and a photo, above pictures that follow them.

    Parameters
    ----------
    classifier : PartsClassifier
        A fitted one.
    photos : dict
        The photos to offer, each path with the name of its class.
    label : str, optional
        The class to start with.

    Examples
    --------
    In a notebook, with a fitted `classifier` and a `dataset`::

        Browser(classifier, dict(zip(dataset.test, dataset.test_labels)))
    """

    def __init__(self, classifier: PartsClassifier, photos: Mapping[Path, str], label: str | None = None) -> None:
        self.classifier, self._photos = classifier, dict(photos)
        self._uploads = TemporaryDirectory()
        self._found: dict[str, Any] = {}
        self._is_filling = False
        names = [str(name) for name in classifier.classes_]
        first = label if label in names else names[0]
        self.class_menu = widgets.Dropdown(description="Class", options=names, value=first)
        self.part_menu = widgets.Dropdown(description="Part")
        self.photo_menu = widgets.Dropdown(description="Photo", options=self._photo_options())
        self.path_box = widgets.Text(description="Your own", placeholder="a photo or a folder", continuous_update=False)
        self.upload = widgets.FileUpload(description="Upload", multiple=True)
        self.message = widgets.HTML()
        self.pictures = [widgets.Image(format="jpeg", layout={"width": "100%", "max_width": "900px"}) for _ in range(2)]
        menus = [self.class_menu, self.part_menu, self.photo_menu, self.path_box, self.upload]
        super().__init__([widgets.HBox(menus, layout={"flex_flow": "row wrap"}), self.message, *self.pictures])

        self._show_class()
        self.class_menu.observe(self._show_class, "value")
        self.part_menu.observe(self._draw, "value")
        self.photo_menu.observe(self._draw, "value")
        self.path_box.observe(self._take_path, "value")
        self.upload.observe(self._take_uploads, "value")

    def in_photo(self) -> Figure:
        """The chosen part in the chosen photo, beside its members, and the heat map for its class."""
        return part_in_photo(self.classifier.model_, self.part_menu.value, self.photo_menu.value)

    def strongest(self) -> Figure | None:
        """The chosen part's strongest detections in the photos of its class, if there are such photos."""
        name, parts = self.class_menu.value, [part for _, part in self.part_menu.options]
        if not (photos := self._photos_of(name)[:_MOST_SEARCHED]):
            return None
        if name not in self._found:
            self._found[name] = self.classifier.detect(photos, parts).sort_values("score", ascending=False)
        found = self._found[name]
        return in_their_photos(found[found.part == self.part_menu.value])

    def _show_class(self, change: object = None) -> None:
        parts = self.classifier.parts_
        own = parts[parts["class"].astype(str) == self.class_menu.value]
        self._is_filling = True  # so that the pictures are drawn once, at the end
        self.part_menu.options = [
            (f"rank {rank}: part {part}, weight {weight:z.2f}", part)
            for part, rank, weight in zip(own.part, own["rank"], own.weight)
        ]
        self.part_menu.index = 0
        photos = self._photos_of(self.class_menu.value)
        if photos and self._photos[self.photo_menu.value] != _OWN:
            self.photo_menu.value = photos[0]
        self._is_filling = False
        self._draw()

    def _take_path(self, change: object) -> None:
        if text := self.path_box.value.strip().strip('"'):
            path = project_path(text)
            photos = photos_below(path) if path.is_dir() else [path] * path.exists()
            if photos:
                self._add(photos)
            else:
                self.message.value = html_text(f"There is no photo at {printable(str(path))}.")

    def _take_uploads(self, change: object) -> None:
        photos = []
        for number, file in enumerate(self.upload.value, len(self._photos)):
            folder = Path(self._uploads.name) / str(number)  # of its own, as two uploads may share a name
            folder.mkdir()
            photos.append(folder / Path(file["name"]).name)
            photos[-1].write_bytes(file["content"])
        if photos:
            self._add(photos)

    def _add(self, photos: list[Path]) -> None:
        self._photos = dict.fromkeys(photos, _OWN) | self._photos
        self._is_filling = True
        self.photo_menu.options = self._photo_options()
        self.photo_menu.value = photos[0]
        self._is_filling = False
        self._draw()

    def _draw(self, change: object = None) -> None:
        if self._is_filling:
            return
        self.message.value = ""
        for picture, draw in zip(self.pictures, (self.in_photo, self.strongest)):
            try:
                figure = draw()
            except InputError as error:
                figure, self.message.value = None, html_text(printable(str(error)))
            picture.value = _jpeg(figure) if figure else b""
            picture.layout.display = None if figure else "none"

    def _photos_of(self, name: str) -> list[Path]:
        return [photo for photo, label in self._photos.items() if label == name]

    def _photo_options(self) -> list[tuple[str, Path]]:
        return [(f"{label}: {printable(photo.name)}", photo) for photo, label in self._photos.items()]


def _jpeg(figure: Figure) -> bytes:
    file = BytesIO()
    figure.savefig(file, format="jpg", pil_kwargs={"quality": 85})
    return file.getvalue()
