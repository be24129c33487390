"""What every benchmark starts from: the data, the peers, and a cache of finished measurements."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.lidar_peers import find_pdal
from fec_lib.lidar.io.folders import tiles_in
from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.study import demo
from fec_lib.study.cache import Cache, digest
from fec_lib.study.report.records import hardware
from fec_lib.study.running.notebooks import NOTEBOOKS
from fec_lib.study.running.plan import scene_sets_in
from fec_lib.study.running.runner import fingerprint

HERE = Path(__file__).parent
_THREADS_AND_KERNELS = ("OPENBLAS_", "OMP_", "MKL_", "NUMBA_")  # environment variables that change a time


class Bench:
    """The inputs of one benchmark.

    Parameters
    ----------
    data : Path, optional
        Holds `scenes/<set>/` and `lidar/<tile>.laz`. Without it, the synthetic demo is used.
    peers : Path, optional
        Another folder of the peers' scripts than `benchmarks/peers`.
    """

    def __init__(self, data: Path | None = None, peers: Path | None = None) -> None:
        self.data, self.peers, self.memo = data, peers or HERE / "peers", Cache()
        folders = scene_sets_in(data / "scenes") if data else [demo.demo_scenes()]
        self.scene_sets = {folder.name: folder for folder in folders}
        self.tiles = tiles_in(data / "lidar") if data else demo.demo_towns()
        self.pdal = find_pdal()
        # The cache adds the whole library and its packages' versions to this.
        self._key = (
            fingerprint(data) if data else None,
            digest([*HERE.glob("*.py"), *self.peers.glob("*.py"), *NOTEBOOKS.rglob("*.ipynb")]),
            self.pdal and fingerprint(Path(self.pdal)),
            hardware(),
            {name: value for name, value in os.environ.items() if name.startswith(_THREADS_AND_KERNELS)},
        )

    def split(self, name: str, fold: int = 0) -> Dataset:
        return load_dataset(self.scene_sets[name], fold=fold, memo=self.memo)

    def by_size(self) -> list[str]:
        """The names of the scene sets, the smallest first."""
        return sorted(self.scene_sets, key=lambda name: len(self.split(name).train))

    def dense_tile(self) -> Path:
        return next((tile for tile in self.tiles if tile.stem == "montpellier"), self.tiles[0])

    def warm_up(self, *jobs: Callable[[Path], object]) -> None:
        """Loops are compiled, and weights downloaded, once for each installation. That is kept out of the times."""
        for job in jobs:
            with TemporaryDirectory() as folder:
                job(Path(folder))

    def measured[T](self, key: object, measure: Callable[[Path], T]) -> T:
        """`measure(an empty folder)`, unless it has been run with the same data, code, peers and machine."""

        def in_scratch() -> T:
            with TemporaryDirectory() as folder:
                return measure(Path(folder))

        return self.memo("benchmark.measured", (self._key, key), in_scratch)[0]
