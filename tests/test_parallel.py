import threading
from functools import partial

import joblib
import numpy as np
import pytest
from sklearn.cluster import KMeans  # noqa: F401 (loads OpenMP)
from threadpoolctl import threadpool_info

from fec_lib.parallel import spread


def native_threads(_=None):
    return [pool["num_threads"] for pool in threadpool_info()]


@pytest.mark.parametrize("count", [0, 1, 50])
def test_results_keep_their_order(count):
    assert spread(lambda i: i * i, iter(range(count))) == [i * i for i in range(count)]


@pytest.mark.parametrize("count", [1, 4])
def test_native_libraries_get_one_thread_and_then_their_own_number_back(count):
    before = native_threads()
    assert spread(native_threads, range(count)) == [[1] * len(before)] * count
    assert native_threads() == before


def test_a_nested_call_stays_on_its_thread():
    def threads_used(_):
        return {threading.get_ident(), *spread(lambda _: threading.get_ident(), range(8))}

    assert [len(used) for used in spread(threads_used, range(3))] == [1, 1, 1]


def test_an_error_reaches_the_caller_and_restores_the_limits():
    before = native_threads()
    with pytest.raises(ZeroDivisionError):
        spread(lambda i: 1 / i, [2, 1, 0, 3])
    assert native_threads() == before


def test_another_joblib_backend_gives_the_same():
    with joblib.parallel_config(backend="sequential"):
        assert spread(partial(np.multiply, 2), range(11)) == list(range(0, 22, 2))


def test_one_job_means_this_thread():
    with joblib.parallel_config(n_jobs=1):
        assert set(spread(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}
