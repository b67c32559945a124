"""Clusters of three shards with a replica each, of Slotwise or of a peer."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from ..harness.resp import Connection, ReplyError
from ..harness.servers import wait_until
from ..harness.up import running_up

PORT = 7001
NODES = 6


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    """A node that is down or not ready is a reason to go on waiting."""

    def holds() -> bool:
        with contextlib.suppress(OSError, ReplyError):
            return condition()
        return False

    wait_until(holds, what)


def owner(node: Connection, slot: int) -> int | None:
    for first, last, primary, *_ in (run.items for run in node.call("CLUSTER SLOTS").items):
        if int(first.text) <= slot <= int(last.text):
            return int(primary.items[1].text)
    return None


def slotwise_cluster(
    binary: Path, port: int, timeout_ms: int | None = None
) -> contextlib.AbstractContextManager[Path]:
    """Yields its directory. What dies stays dead."""
    timeout = [] if timeout_ms is None else ["--failure-timeout", f"{timeout_ms}ms"]
    return running_up(binary, port, ["--restart-after", "never", *timeout])


@contextlib.contextmanager
def peer_cluster(binary: Path, port: int, timeout_ms: int | None = None) -> Iterator[Path]:
    ports = range(port, port + NODES)
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as servers:
        for number in ports:
            options = f"--port {number} --bind 127.0.0.1 --cluster-enabled yes".split()
            if timeout_ms is not None:
                options += ["--cluster-node-timeout", str(timeout_ms)]
            home = tempfile.mkdtemp(dir=directory)
            server = subprocess.Popen([binary, *options], cwd=home, stdout=subprocess.DEVNULL)
            servers.enter_context(server)
            servers.callback(server.kill)
        wait_for("the servers", lambda: all(Connection(p).call("PING") for p in ports))
        cli = binary.with_name(binary.name.replace("-server", "-cli"))
        create = ["--cluster", "create", *(f"127.0.0.1:{number}" for number in ports)]
        create += ["--cluster-replicas", "1", "--cluster-yes"]
        subprocess.run([cli, *create], check=True, stdout=subprocess.DEVNULL)
        wait_for("the replicas", lambda: all(is_settled(Connection(p)) for p in ports))
        yield Path(directory)


def is_settled(node: Connection) -> bool:
    return (
        node.info().get("master_link_status", "up") == "up"
        and b"cluster_state:ok" in node.call("CLUSTER INFO").text
        and node.call("CLUSTER NODES").text.count(b"slave") == NODES // 2
    )
