"""Fast Exemplar Clustering of image patches, and boost-clustering of airborne LiDAR."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fec_lib.errors import FecError, InputError

if TYPE_CHECKING:
    from fec_lib.lidar.estimator import BoostClustering
    from fec_lib.lidar.labelling import describe_points, label_points
    from fec_lib.scenes.estimators import ExemplarClustering, PartsClassifier

__version__ = "0.2.0"
__all__ = [
    "BoostClustering",
    "ExemplarClustering",
    "FecError",
    "InputError",
    "PartsClassifier",
    "describe_points",
    "label_points",
]

# Imported on first use: scikit-learn and numba would cost every command a second.
_HOMES = {
    "BoostClustering": "lidar.estimator",
    "ExemplarClustering": "scenes.estimators",
    "PartsClassifier": "scenes.estimators",
    "describe_points": "lidar.labelling",
    "label_points": "lidar.labelling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fec_lib' has no attribute {name!r}")
    return getattr(import_module(f"fec_lib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
