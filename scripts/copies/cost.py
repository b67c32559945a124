"""What following costs the source, how fast a follower is, and the memory that it takes."""

import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from ..harness.servers import Server, cpu_seconds, running, wait_until
from .tool import Follower, Tool, following

RATE = 100_000
BATCH = 500
VALUE = b"v" * 32


def write_steadily(port: int, seconds: float) -> float:
    """Returns the writes per second that the server took."""
    batches = [
        b"".join(
            b"*3\r\n$3\r\nSET\r\n$10\r\nkey:%06d\r\n$32\r\n%b\r\n" % (first + n, VALUE)
            for n in range(BATCH)
        )
        for first in range(0, 100_000, BATCH)
    ]
    count, start = int(seconds * RATE / BATCH), time.monotonic()
    with closing(socket.create_connection(("127.0.0.1", port))) as client:
        replies = client.makefile("rb")
        for number in range(count):
            time.sleep(max(0, start + number * BATCH / RATE - time.monotonic()))
            client.sendall(batches[number % len(batches)])
            if replies.read(5 * BATCH) != b"+OK\r\n" * BATCH:
                raise ValueError("a write has failed")
    return count * BATCH / (time.monotonic() - start)


def peak_megabytes(follower: Follower) -> float:
    status = Path(f"/proc/{follower.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def node(tool: Tool, *options: str) -> AbstractContextManager[Server]:
    return running([str(tool.binary), "node", "--enable-debug-command", "yes", *options])


@contextmanager
def replica_of(tool: Tool, source: Server) -> Iterator[None]:
    with node(tool, "--replicaof", "127.0.0.1", str(source.port)) as replica:
        wait_until(lambda: replica.connection.info()["master_link_status"] == "up", "the replica")
        yield


def primary_cost(tool: Tool, seconds: float) -> None:
    costs: dict[str, list[float]] = {"a replica": [], "an archive": []}
    with node(tool) as source:
        write_steadily(source.port, 1)
        for turn in range(3):
            archive = f"archive {tool.home}/archive-{turn} --cluster 127.0.0.1:{source.port}"
            readers = (replica_of(tool, source), following(tool, "archive", archive))
            for figures, reader in zip(costs.values(), readers, strict=True):
                with reader:
                    before = cpu_seconds(source.pid)
                    write_steadily(source.port, seconds)
                    figures.append((cpu_seconds(source.pid) - before) / seconds)
    for name, figures in costs.items():
        cores = statistics.median(figures)
        print(f"At {RATE} writes a second, a primary with {name} uses {cores:.3f} cores.")


def keeping_up(tool: Tool, seconds: float) -> None:
    with node(tool) as source, node(tool) as target:
        line = f"import --follow 127.0.0.1:{source.port} --cluster 127.0.0.1:{target.port}"
        with following(tool, "follower", line) as follower, ThreadPoolExecutor() as pool:
            before, lags = cpu_seconds(follower.process.pid), []
            rate = pool.submit(write_steadily, source.port, seconds)
            while not rate.done():
                lags.append(follower.lag())
                time.sleep(0.25)
            cores = (cpu_seconds(follower.process.pid) - before) / seconds
            follower.finish()
        tool.operate(
            f"compare 127.0.0.1:{source.port} --settle 0s --cluster 127.0.0.1:{target.port}"
        )
    print(
        f"At {rate.result():.0f} writes a second, the lag was at most {max(lags):.2f} s, "
        f"on {cores:.2f} cores."
    )


def memory(tool: Tool, keys: int) -> None:
    """The target has all keys already, so that the follower also looks for deleted ones."""
    with node(tool) as source, node(tool) as target:
        for server in (source, target):
            server.connection.call(f"DEBUG POPULATE {keys} key 100")
        line = f"import --mirror --follow 127.0.0.1:{source.port} --cluster 127.0.0.1:{target.port}"
        with following(tool, "follower", line) as follower:
            print(f"With {keys} keys, the follower took at most {peak_megabytes(follower):.0f} MB.")


def measure(tool: Tool, seconds: float) -> None:
    primary_cost(tool, seconds)
    keeping_up(tool, 3 * seconds)
    for keys in (500_000, 5_000_000):
        memory(tool, keys)
