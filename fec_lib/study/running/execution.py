"""Running notebooks through papermill, each in a fresh kernel of this very interpreter."""

import logging
import os
import re
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fec_lib.errors import FecError
from fec_lib.files import write_text
from fec_lib.study.cache import cache_folder

# jsonschema would spend over a second compiling this optional grammar, which no notebook needs.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

logging.getLogger("papermill").setLevel(logging.ERROR)  # It warns of recipe settings that a notebook does not list.


class Kernels(ExitStack):
    """While one notebook runs, the next one's kernel starts and does its imports."""

    def __init__(self) -> None:
        super().__init__()
        self._private = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._spare: AsyncKernelManager | None = None

    def execute(self, path: Path, parameters: Mapping[str, Any], label: str) -> Any:
        """The executed notebook. If a cell fails, the error is one line, which starts with `label`."""
        notebook = nbformat.v4.upgrade(nbformat.read(path, as_version=4))
        code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
        imports = re.findall(r"^from fec_lib[\w.]* import (?:\([^)]+\)|[\w, ]+)", code, re.M)
        kernel = self._spare or self._start([])
        self._spare = self._start(imports)
        enter_folder = f"__import__('os').chdir({str(path.resolve().parent)!r})"
        notebook.cells.insert(0, nbformat.v4.new_code_cell(enter_folder))
        try:
            notebook = papermill.execute_notebook(
                notebook,
                None,
                dict(parameters),
                kernel_name="python3",
                language="python",
                km=kernel,
                progress_bar={"desc": label, "leave": False, "disable": None},
                stderr_file=sys.stderr,
                start_timeout=300,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in ("InputError", "FecError"):
                raise FecError(f"{label}: {error.evalue}") from None
            log = cache_folder() / "last_failure.txt"
            write_text(log, re.sub(r"\x1b\[[\d;]*m", "", str(error)))
            raise FecError(f"{label} failed with {error.ename}: {error.evalue} (traceback in {log})") from None
        except DeadKernelError:
            raise FecError(f"{label}: the kernel died, perhaps for lack of memory") from None
        finally:
            _stop(kernel)
        notebook.cells = [cell for cell in notebook.cells if cell.source != enter_folder]
        return notebook

    def _start(self, imports: list[str]) -> AsyncKernelManager:
        name = self._private / uuid.uuid4().hex[:8]
        kernel = AsyncKernelManager(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # Only the built-in one is left: sys.executable.
            connection_file=f"{name}.json",
            **({"transport": "ipc", "ip": str(name)} if os.name == "posix" else {}),
        )
        # The names stay out of the notebook's namespace, so that a forgotten import still fails.
        warm_up = "\n".join(imports)
        run_sync(kernel.start_kernel)(
            extra_arguments=["--HistoryManager.enabled=False", f"--IPKernelApp.exec_lines=exec({warm_up!r}, {{}})"],
            env=os.environ | {"IPYTHONDIR": str(name), "MPLBACKEND": "module://matplotlib_inline.backend_inline"},
            cwd=self._private,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.callback(_stop, kernel)
        return kernel


def _stop(kernel: AsyncKernelManager) -> None:
    if kernel.has_kernel:
        run_sync(kernel.shutdown_kernel)(now=True)
