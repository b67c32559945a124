"""Ways for a node to fail."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..harness.servers import wait_until

FAULTS = {"kill": "Killed", "freeze": "Frozen", "lost-host": "Host lost"}
CONTROL_PORT_OFFSET = 10_000
OUTER_NETWORK = "SLOTWISE_OUTER_NETWORK"


def has_own_network() -> bool:
    network = os.readlink("/proc/self/ns/net")
    return os.environ.get(OUTER_NETWORK, network) != network


def enter_own_network() -> None:
    """Starts this program again in a new network namespace, where it may drop packets."""
    if not has_own_network():
        os.environ[OUTER_NETWORK] = os.readlink("/proc/self/ns/net")
        unshare = ["unshare", "--net", "--map-root-user", sys.executable]
        os.execvp("unshare", [*unshare, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def dropping_packets(port: int) -> Iterator[None]:
    assert has_own_network()
    ports = f"{{ {port}, {port + CONTROL_PORT_OFFSET} }}"
    # On input, since a drop on output is reported to the sender.
    chain = f"type filter hook input priority 0; tcp dport {ports} drop; tcp sport {ports} drop;"
    subprocess.run(["nft", f"table ip lost {{ chain input {{ {chain} }}; }}"], check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete table ip lost"], check=True)


def freeze(pid: int) -> None:
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: "\tT (stopped)" in Path(f"/proc/{pid}/status").read_text(), "the freeze")


@contextmanager
def failing(fault: str, pid: int, port: int) -> Iterator[float]:
    """Yields the time of the fault, once the node can answer no more. The node ends up dead."""
    with ExitStack() as stack:
        began = time.time()
        if fault == "kill":
            os.kill(pid, signal.SIGKILL)
        else:
            stack.callback(os.kill, pid, signal.SIGKILL)
            freeze(pid)
        if fault == "lost-host":
            stack.enter_context(dropping_packets(port))
        yield began
