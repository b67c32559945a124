"""A cluster that `slotwise up` runs."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running_up(binary: Path, port: int, options: Sequence[str]) -> Iterator[Path]:
    """Yields the data directory, once the cluster is ready."""
    with tempfile.TemporaryDirectory(prefix="slotwise-") as home:
        command = [str(binary), "up", "--port", str(port), "--dir", home, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
            try:
                if not any("Ready" in line for line in up.stdout or []):
                    raise RuntimeError(f"{' '.join(command)} did not start")
                yield Path(home)
            finally:
                up.terminate()
                up.communicate()
