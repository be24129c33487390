"""Running notebooks through papermill, in a kernel of this very interpreter."""

import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fec_lib.errors import FecError
from fec_lib.files import scratch, write_text
from fec_lib.study.cache import cache_folder
from fec_lib.study.running.notebooks import is_own

_LONGEST_SOCKET_FOLDER = 85  # bytes; the system allows about 100 for a socket's whole path
_START_SECONDS = 300
_START_DRAWING = "from fec_lib.study.report import drawing as _drawing; _drawing.start()"
_FINISH_DRAWING = "_drawing.drawer.finish()"


class Kernel(ExitStack):
    """A kernel that starts when it is first needed, and stops when the `with` block ends.

    The study's own notebooks take turns in it with their variables cleared, which saves each its imports. A user's
    copy may change anything, so it gets a kernel to itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self._manager: Any = None

    def execute(self, path: Path, parameters: Mapping[str, Any], label: str) -> Any:
        """The executed notebook. If a cell fails, the error is one line, which starts with `label`."""
        if not is_own(path):
            self.close()
        self.start()
        with _without_iri_grammar():
            import nbformat
            import papermill
        from nbclient.exceptions import DeadKernelError

        notebook = nbformat.v4.upgrade(nbformat.read(path, as_version=4))
        fresh_start = f"get_ipython().reset()\n__import__('os').chdir({str(path.resolve().parent)!r})"
        first, last = ([fresh_start, _START_DRAWING], [_FINISH_DRAWING]) if is_own(path) else ([fresh_start], [])
        code = nbformat.v4.new_code_cell
        notebook.cells = [*map(code, first), *notebook.cells, *map(code, last)]
        try:
            with _quiet("papermill"):  # It warns of each recipe setting that a notebook does not list.
                notebook = papermill.execute_notebook(
                    notebook,
                    None,
                    dict(parameters),
                    kernel_name="python3",
                    language="python",
                    km=self._manager,
                    progress_bar={"desc": label, "leave": False, "disable": None},
                    stderr_file=sys.stderr,
                    start_timeout=_START_SECONDS,
                )
        except papermill.PapermillExecutionError as error:
            raise _in_one_line(error, label) from None
        except DeadKernelError:
            raise FecError(f"{label}: the kernel died, perhaps for lack of memory") from None
        notebook.cells = [cell for cell in notebook.cells if cell.source not in first + last]
        return notebook

    def start(self, imports: Sequence[str] = ()) -> None:
        """Launch the kernel if none is running. It imports these modules while this process goes on."""
        if self._manager:
            return
        from jupyter_client.kernelspec import KernelSpecManager
        from jupyter_client.manager import AsyncKernelManager
        from jupyter_core.utils import run_sync

        private = self.enter_context(scratch(Path(tempfile.gettempdir())))
        has_private_sockets = os.name == "posix" and len(os.fsencode(private)) <= _LONGEST_SOCKET_FOLDER
        manager = AsyncKernelManager(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # Only the built-in one is left: sys.executable.
            connection_file=str(private / "kernel.json"),
            **({"transport": "ipc", "ip": str(private / "k")} if has_private_sockets else {}),
        )
        environment = {"IPYTHONDIR": str(private), "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        if not os.access(Path.home(), os.W_OK):
            environment["MPLCONFIGDIR"] = str(cache_folder() / "matplotlib")
        # Modules live as long as the kernel, so sweeping them for garbage, now or later, is wasted time.
        lines = ["import gc; gc.disable()", *(f"import {name}" for name in imports), "gc.freeze(); gc.enable()"]
        run_sync(manager.start_kernel)(
            extra_arguments=["--HistoryManager.enabled=False", *(f"--IPKernelApp.exec_lines={line}" for line in lines)],
            env=os.environ | {"XDG_CACHE_HOME": str(cache_folder().parent)} | environment,
            cwd=private,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._manager = manager
        self.callback(setattr, self, "_manager", None)
        self.callback(lambda: manager.has_kernel and run_sync(manager.shutdown_kernel)(now=True))


def _in_one_line(error: Any, label: str) -> Exception:
    if error.ename in ("InputError", "FecError", "UnreadablePhoto"):
        return FecError(f"{label}: {error.evalue}")
    if error.ename.endswith("MemoryError"):
        return MemoryError()
    if error.ename == "OSError" and (number := re.match(r"\[Errno (\d+)\] (.*)", error.evalue)):
        return OSError(int(number[1]), number[2])
    log = cache_folder() / "last_failure.txt"
    write_text(log, re.sub(r"\x1b\[[\d;]*m", "", str(error)))
    return FecError(f"{label} failed with {error.ename}: {error.evalue} (traceback in {log})")


@contextmanager
def _without_iri_grammar() -> Iterator[None]:
    """jsonschema would spend over a second compiling this optional grammar, which no notebook needs."""
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules["rfc3987_syntax"] is None:
            del sys.modules["rfc3987_syntax"]


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
