"""Charts become files in a second process, while the notebook goes on.

matplotlib uses one core, and laying a chart out and saving it twice takes longer than most cells. The runner turns
this on for the study's own notebooks. In JupyterLab a figure is drawn at once, since somebody is waiting for it.
"""

import copyreg
import gc
import itertools
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cloudpickle

from fec_lib.errors import FecError

Files = dict[str, bytes]


class Drawer:
    """The second process. It ends when this one does, as its input is then closed."""

    def __init__(self) -> None:
        # An axis of categories holds a counter, which Python does not pickle by itself.
        copyreg.pickle(itertools.count, lambda counter: (itertools.count, (next(counter),)))
        command = [sys.executable, "-P", "-m", __name__]  # -P, as the folder may hold a file named like a package
        self._process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._courier = ThreadPoolExecutor(1)
        self._waiting: list[tuple[bytes, Future[Files], Callable[[Files], None]]] = []

    def submit(self, draw: Callable[[], Files], then: Callable[[Files], None]) -> None:
        """Have `draw` called there, on a copy that is taken now. `finish` hands its files to `then`."""
        job = cloudpickle.dumps(draw)
        self._waiting.append((job, self._courier.submit(self._exchange, job), then))

    def finish(self) -> None:
        """Wait for everything that was submitted, and meanwhile draw here from the other end of the queue."""
        while self._waiting:
            job, files, then = self._waiting.pop()
            then(pickle.loads(job)() if files.cancel() else files.result())

    def _exchange(self, job: bytes) -> Files:
        try:
            self._process.stdin.write(job)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except EOFError, OSError:
            raise FecError("the process that draws the figures died, perhaps for lack of memory") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


drawer: Drawer | None = None


def start() -> None:
    """From now on, draw this process's charts in a second one."""
    global drawer
    drawer = drawer or Drawer()


def _serve() -> None:
    jobs, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    from fec_lib.study.report.figures import use_style

    use_style()
    gc.freeze()  # so that the modules are never swept for garbage
    while True:
        try:
            answer = pickle.load(jobs)()
        except EOFError:
            return
        except Exception as error:
            answer = error
        cloudpickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
