"""The one way in which work is spread: over threads, or over whatever backend joblib has been given."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, partial
from typing import Any

import cloudpickle
import joblib
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from fec_lib.errors import FecError, InputError

_BATCHES_PER_WORKER = 4
_cores = cache(joblib.cpu_count)
_cluster = ExitStack()
_this_thread = threading.local()
_limits_lock = threading.Lock()
_limits_users = 0
_restorers: dict[object, Callable[[], object]] = {}


def spread[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]` on every core. `function` must be pure and picklable.

    `joblib.parallel_config` chooses the backend and the number of jobs. Each call of `function` has one BLAS and one
    OpenMP thread wherever it runs, so that its rounding is the same on any number of cores or machines. A `spread`
    inside it is a plain loop, unless it is the only item.
    """
    items = list(items)
    if getattr(_this_thread, "is_working", False):
        return [function(item) for item in items]
    with _one_native_thread():
        n_jobs = get_active_backend()[1] or -1
        if len(items) < 2:
            return [function(item) for item in items]
        if n_jobs == 1:
            return [_work(function, item) for item in items]
        if isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
            # joblib's own threads are polled, which costs 10 ms a call.
            with ThreadPoolExecutor(n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)) as pool:
                return list(pool.map(partial(_work, function), items))
        return _on_backend(function, items, n_jobs)


def _on_backend[Item, Result](function: Callable[[Item], Result], items: list[Item], n_jobs: int) -> list[Result]:
    """Send a few large batches, as `function` and the arrays bound to it travel with each.

    They travel as plain bytes. Dask would scatter arrays, which are then lost with a worker, and would deliver
    them unaligned, which changes how NumPy rounds their products.
    """
    size = -(-len(items) // (_BATCHES_PER_WORKER * joblib.effective_n_jobs(n_jobs)))
    packed = cloudpickle.dumps(function)
    batches = (cloudpickle.dumps(items[start : start + size]) for start in range(0, len(items), size))
    done = joblib.Parallel(n_jobs, batch_size=1)(joblib.delayed(_work_through)(packed, batch) for batch in batches)
    return [result for batch in done for result in cloudpickle.loads(batch)]


def use_cluster(address: str) -> None:
    """From now on, send this thread's `spread` calls to the Dask scheduler at `address`. "" undoes that."""
    _cluster.close()
    if address:
        client = connect(address)
        _cluster.callback(client.close)
        _cluster.enter_context(joblib.parallel_config(backend="dask", client=client, n_jobs=-1))


def connect(address: str) -> Any:
    """A Dask client, once the scheduler has a worker."""
    try:
        from distributed import Client
    except ImportError:
        raise FecError("a scheduler needs the cluster extra: in the checkout, run pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=30)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler with a worker answers at {address!r}: {error}") from None
    return client


def _work[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    _this_thread.is_working = True
    try:
        with _one_native_thread():
            return function(item)
    finally:
        _this_thread.is_working = False


def _work_through(packed: bytes, batch: bytes) -> bytes:
    function = cloudpickle.loads(packed)
    return cloudpickle.dumps([_work(function, item) for item in cloudpickle.loads(batch)])


@lru_cache(1)
def _native_pools(modules_loaded: int) -> tuple[ThreadpoolController, ThreadpoolController]:
    """The BLAS and OpenMP libraries. Finding them takes milliseconds, so it is repeated only after an import."""
    found = ThreadpoolController()
    return found.select(user_api="blas"), found.select(user_api="openmp")


@contextmanager
def _one_native_thread() -> Iterator[None]:
    """OpenMP's limit belongs to a thread. BLAS's and OpenCV's belong to the process: the last user restores them."""
    global _limits_users
    with _limits_lock:
        blas, openmp = _native_pools(len(sys.modules))
        if blas not in _restorers:
            _restorers[blas] = blas.limit(limits=1).restore_original_limits
        opencv = sys.modules.get("cv2")
        if opencv and hasattr(opencv, "setNumThreads") and opencv not in _restorers:  # It may be half imported.
            _restorers[opencv] = partial(opencv.setNumThreads, opencv.getNumThreads())
            opencv.setNumThreads(0)
        _limits_users += 1
    try:
        with openmp.limit(limits=1):
            yield
    finally:
        with _limits_lock:
            _limits_users -= 1
            while _restorers and not _limits_users:
                _restorers.popitem()[1]()
