"""What a LAS header says about its CRS and units. laspy's `parse_crs` overlooks the GeoTIFF keys for units."""

import re
from contextlib import suppress
from dataclasses import dataclass

import laspy
import numpy as np
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from fec_lib.errors import InputError

# GeoTIFF key numbers
_MODEL, _GEOGRAPHIC, _PROJECTED, _XY_UNIT, _VERTICAL, _Z_UNIT = 1024, 2048, 3072, 3076, 4096, 4099
_WKT_RECORD = 2112
_LENGTH_IN_WKT = re.compile(r'UNIT\s*\[\s*"[^"]*(?:met|f[oe]+t|ft)[^"]*"\s*,\s*(\d*\.?\d+)', re.IGNORECASE)
_REPROJECT = "reproject it to a CRS in metres or feet, such as its UTM zone"


@dataclass(frozen=True)
class Units:
    """Metres per stored unit in plan and in height, the plan's CRS if known, and whether metres are only assumed."""

    xy: float = 1.0
    z: float = 1.0
    crs: CRS | None = None
    assumed: bool = True

    @property
    def to_metres(self) -> np.ndarray:
        return np.array([self.xy, self.xy, self.z])

    def __str__(self) -> str:
        if self.assumed:
            return "no units declared, so metres were assumed"
        return f"x and y in {unit_name(self.xy)}, z in {unit_name(self.z)}"


def unit_name(metres: float) -> str:
    known = {1.0: "metres", 0.3048: "feet", 0.3048006: "US survey feet"}
    return known.get(round(metres, 7), f"units of {metres:g} m")


def read_units(header: laspy.LasHeader) -> Units:
    """WKT comes before GeoTIFF keys, and a key for a unit before the unit of a CRS that the keys name."""
    records = [*header.vlrs, *(header.evlrs or [])]
    keys = {key.id: key.value_offset for record in records for key in getattr(record, "geo_keys", [])}
    texts = [record.record_data_bytes() for record in records if record.record_id == _WKT_RECORD]
    wkt = max((text.decode(errors="replace").strip("\0 ") for text in texts), key=len, default="")

    written = _crs(wkt)
    crs = written or _crs(keys.get(_PROJECTED))
    in_degrees = keys.get(_MODEL) in (2, 3) or (
        _GEOGRAPHIC in keys and not keys.keys() & {_MODEL, _PROJECTED, _XY_UNIT}
    )
    if (crs.is_geographic or crs.is_geocentric) if crs else in_degrees:
        raise InputError(f"its coordinates are degrees or earth-centred, not a map's; {_REPROJECT}")
    if crs and crs.is_vertical and not crs.is_compound:
        crs = written = None

    # A WKT that PROJ rejects often still names its units. WKT 2 has other lengths before those of its axes.
    sizes = [axis.unit_conversion_factor for axis in written.axis_info][::2] if written else []
    sizes = sizes or [float(size) for size in _LENGTH_IN_WKT.findall(wkt.split("CS[Cartesian", 1)[-1])]
    xy = (sizes[0] if sizes else None) or _unit(keys.get(_XY_UNIT)) or _axis_unit(crs)
    z = (sizes[-1] if len(sizes) > 1 else None) or _unit(keys.get(_Z_UNIT)) or _axis_unit(_crs(keys.get(_VERTICAL)))
    if xy is None:
        within_globe = (np.abs([header.mins[:2], header.maxs[:2]]) <= (360, 90)).all()
        if within_globe and 0 < (header.maxs - header.mins)[:2].max() < 1 and header.scales[0] < 1e-5:
            raise InputError(f"it has no CRS, and its coordinates look like degrees; {_REPROJECT}")
        return Units(z or 1.0, z or 1.0, None, assumed=z is None)
    return Units(xy, z or xy, crs and _in_plan(crs, xy), assumed=False)


def _crs(source: str | int | None) -> CRS | None:
    with suppress(CRSError):
        return CRS.from_user_input(source) if source else None
    return None


def _unit(code: int | None) -> float | None:
    units = get_units_map("EPSG", "linear").values() if code else []
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


def _axis_unit(crs: CRS | None) -> float | None:
    return crs.axis_info[-1 if crs.is_vertical else 0].unit_conversion_factor if crs and not crs.is_geographic else None


def _in_plan(crs: CRS, xy: float) -> CRS:
    """The horizontal part of `crs`, with its axes in the unit that the coordinates really have."""
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    crs = crs.source_crs if crs.is_bound and crs.source_crs else crs
    if np.isclose(crs.axis_info[0].unit_conversion_factor, xy, rtol=1e-9):
        return crs
    description = crs.to_json_dict()
    description.pop("id", None)
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit_name(xy), "conversion_factor": xy}
    return CRS.from_json_dict(description)
