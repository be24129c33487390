"""A real Dask scheduler and two worker processes, on loopback."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fec_lib.parallel import spread, use_cluster
from fec_lib.study.commands.cli import main
from fec_lib.study.demo import demo_scenes, demo_towns

distributed = pytest.importorskip("distributed")


@contextmanager
def cluster_that_loses_a_worker():
    """Yield the address. The first worker seen with a task, once some have finished, is killed."""
    options = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0", **options) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = {name: subprocess.Popen([*command, f"--name={name}"], stderr=subprocess.DEVNULL) for name in "ab"}
        killed = []

        class Killer(distributed.SchedulerPlugin):
            finished = 0

            def transition(self, key, start, finish, *args, **kwargs):
                self.finished += finish == "memory"
                busy = [worker.name for worker in cluster.scheduler.workers.values() if worker.processing]
                if self.finished and busy and not killed:
                    killed.append(busy[0])
                    workers[busy[0]].kill()

        try:
            cluster.wait_for_workers(2, timeout=120)
            cluster.scheduler.add_plugin(Killer())
            yield cluster.scheduler_address
            assert killed, "no work reached the cluster"
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def on_cluster(address, work):
    """Run `work` in a thread of its own, as the choice of backend stays with the thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: (use_cluster(address), work())[1]).result()


def test_spread_survives_a_killed_worker():
    def product(matrix):
        time.sleep(0.05)
        threads = {pool["num_threads"] for pool in threadpool_info()}
        return (matrix @ matrix.T).tobytes(), threads, set(spread(lambda _: os.getpid(), range(3))) == {os.getpid()}

    matrices = list(np.random.default_rng(0).random((16, 60, 300), dtype=np.float32))
    with cluster_that_loses_a_worker() as address:
        assert on_cluster(address, lambda: spread(product, matrices)) == spread(product, matrices)


def test_a_bad_address_is_one_line(tmp_path, capsys):
    assert main(["label", "tile.laz", "--out", str(tmp_path), "--scheduler", "tcp://127.0.0.1:port"]) == 1
    assert capsys.readouterr().err.startswith("fec-study: no Dask scheduler")


@pytest.mark.slow
def test_scenes_on_a_cluster_equal_those_on_one_machine(tmp_path, monkeypatch):
    def model(name, *options):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name / "cache"))
        out = tmp_path / name / "out"
        assert main(["scenes", str(demo_scenes()), "--out", str(out), *options]) == 0
        accuracy = (out / "synthetic_scenes/tables/accuracy.csv").read_text().splitlines()
        return dict(np.load(out / "synthetic_scenes/model.npz")), [line.rsplit(",", 1)[0] for line in accuracy]

    with cluster_that_loses_a_worker() as address:
        np.testing.assert_equal(model("cluster", "--scheduler", address), model("alone"))


@pytest.mark.slow
def test_tiles_on_a_cluster_equal_those_on_one_machine(tmp_path):
    tiles = [tmp_path / f"{copy}_{town.name}" for town in demo_towns() for copy in "ab"]
    for tile, town in zip(tiles, np.repeat(demo_towns(), 2)):
        tile.write_bytes(town.read_bytes())

    def labelled(name, *options):
        command = [
            sys.executable,
            "-m",
            "fec_lib.study.commands.cli",
            "label",
            *tiles,
            "--out",
            tmp_path / name,
            *options,
        ]
        subprocess.run(command, check=True)
        return [(tmp_path / name / f"{tile.stem}.laz").read_bytes() for tile in tiles]

    with cluster_that_loses_a_worker() as address:
        assert labelled("cluster", "--scheduler", address) == labelled("alone")
