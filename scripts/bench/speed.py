"""Commands per second of server CPU time, with the server on CPU 0 and the client on CPU 1."""

import subprocess
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from ..harness.servers import Server
from .systems import System, cpu_seconds, header, load, node, row

KEYS = 1_000_000
MEMBERS = 100_000
VALUE = "v" * 32
# redis-benchmark puts twelve random digits in its place.
RANDOM = "__rand_int__"
ROTATE = """local first = redis.call('ZRANGE', KEYS[1], 0, 0)[1]
redis.call('ZREM', KEYS[1], first)
return redis.call('ZADD', KEYS[1], ARGV[1], first)"""


class Workload(NamedTuple):
    name: str
    pipeline: int
    requests: int
    spread: int
    command: list[str]


WORKLOADS = [
    Workload("GET", 32, 3_000_000, KEYS, ["GET", f"key:{RANDOM}"]),
    Workload("SET", 32, 3_000_000, KEYS, ["SET", f"key:{RANDOM}", VALUE]),
    Workload("ZRANK", 32, 1_500_000, MEMBERS, ["ZRANK", "ranking", f"member:{RANDOM}"]),
    Workload(
        "ZADD, new score", 32, 1_000_000, MEMBERS, ["ZADD", "ranking", RANDOM, f"member:{RANDOM}"]
    ),
    Workload("ZRANGE 0 99", 8, 200_000, 1, ["ZRANGE", "ranking", "0", "99"]),
    Workload(
        "EVAL of ZRANGE, ZREM and ZADD",
        32,
        400_000,
        MEMBERS,
        ["EVAL", ROTATE, "1", "queue", RANDOM],
    ),
    Workload("GET", 1, 200_000, KEYS, ["GET", f"key:{RANDOM}"]),
]


def fill(server: Server) -> None:
    load(server, ([b"SET", b"key:%012d" % n, VALUE.encode()] for n in range(KEYS)))
    for key in [b"ranking", b"queue"]:
        load(server, ([b"ZADD", key, b"%d" % n, b"member:%012d" % n] for n in range(MEMBERS)))


def measure(server: Server, workload: Workload) -> float:
    options = f"-p {server.port} -c 50 -P {workload.pipeline} -n {workload.requests}"
    client = f"taskset -c 1 redis-benchmark -q {options} -r {workload.spread}".split()
    errors, start = server.connection.info("stats")["total_error_replies"], cpu_seconds(server)
    subprocess.run([*client, *workload.command], check=True, capture_output=True)
    seconds = cpu_seconds(server) - start
    if server.connection.info("stats")["total_error_replies"] != errors:
        raise RuntimeError(f"{workload.name} was answered with errors")
    return workload.requests / seconds


def run(systems: list[System], rounds: int, only: str) -> None:
    header("Workload", "Pipeline", *(system.name for system in systems), "Against the better peer")
    with ExitStack() as stack:
        servers = [stack.enter_context(node(system, cpu=0)) for system in systems]
        for server in servers:
            fill(server)
        for workload in (workload for workload in WORKLOADS if only in workload.name):
            turns = [[measure(server, workload) for server in servers] for _ in range(rounds)]
            ours, *peers = rates = [median(column) for column in zip(*turns, strict=True)]
            cells = [f"{rate / 1000:,.0f}k" for rate in rates]
            row(
                workload.name,
                str(workload.pipeline),
                *cells,
                f"{ours / max(peers):.2f}×" if peers else "",
            )
