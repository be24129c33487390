"""What a survey's report says, kept beside its files as JSON."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fec_lib.errors import InputError
from fec_lib.files import read_json

SUMMARY = "records/survey.json"
OBJECTS = "objects.gpkg"
FILES = {
    "dtm.tif": "Terrain: the bare ground, continued under roofs and level in lakes",
    "dsm.tif": "Surface: the top of the ground, the roofs and the trees",
    "chm.tif": "Canopy: the height of vegetation above the terrain",
    "labels.tif": "The LAS class of what is on top",
    OBJECTS: "Building outlines, trees and disagreements",
}


@dataclass(kw_only=True)
class Summary:
    """Lengths are true metres, and places are in the files' own coordinates."""

    name: str
    synthetic: bool
    copies: list[str]  # the labelled tiles, under the output folder
    failures: list[str]  # a line for each tile that could not be used
    notes: list[str]  # on how tiles were found and read
    warnings: list[str]  # about the map as a whole
    kept: list[int]  # input classes
    crs: str
    units: str
    height_unit: str
    to_metres: list[float]  # from the files' x, y and z
    resolution: float
    points: int
    density: float  # pulses per square metre
    canopy_height: float  # taller vegetation is canopy
    square: float  # the side of an uncertain place
    area: float = 0.0
    canopy_area: float = 0.0
    buildings: int = 0
    building_area: float = 0.0
    trees: int = 0
    disagreements: int | None = None  # None where the input has no classes
    largest_disagreements: list[dict[str, Any]] = field(default_factory=list)
    least_certain: list[list[float]] = field(default_factory=list)  # x, y and mean confidence
    error_matrix: dict[str, dict[str, int]] = field(default_factory=dict)  # by label, then by the input's class
    terrain_rmse: float | None = None  # at the input's ground points

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def read(out: Path) -> Summary:
        """The summary of the map in the folder `out`."""
        try:
            return Summary(**read_json(out / SUMMARY))
        except FileNotFoundError:
            raise InputError(f"{out} holds no map yet; set remake to true") from None
