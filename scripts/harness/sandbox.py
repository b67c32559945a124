"""Namespaces of a script's own, so that no address, mount or process outlives it."""

import os
import signal
import subprocess
import sys

MARKER = "SLOTWISE_SANDBOXED"
UNSHARE = "unshare --map-root-user --net --mount --pid --kill-child --mount-proc"


def enter() -> None:
    """Starts this script again as root of new namespaces, with loopback and an empty /run."""
    if MARKER not in os.environ:
        os.environ[MARKER] = "1"
        os.execvp("unshare", [*UNSHARE.split(), sys.executable, *sys.orig_argv[1:]])
    # Process 1 ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    subprocess.run(["sh", "-ec", "mount -t tmpfs tmpfs /run; ip link set lo up"], check=True)
