"""Commands per second of server CPU time, with the server on CPU 0 and the client on CPU 1."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from ..harness.resp import words
from ..harness.servers import Server, cpu_seconds, running, wait_until
from .figures import Figure, Plan
from .systems import RANDOM, VALUE, System, benchmark, load, load_strings, node

KEYS = 1_000_000
MEMBERS = 100_000
LARGE = 16 << 10
ROTATE = """local first = redis.call('ZRANGE', KEYS[1], 0, 0)[1]
redis.call('ZREM', KEYS[1], first)
return redis.call('ZADD', KEYS[1], ARGV[1], first)"""


class Workload(NamedTuple):
    name: str
    requests: int
    # Of redis-benchmark. The pipeline is 32 unless they say otherwise.
    options: str
    command: list[str]


def workload(name: str, thousands: int, options: str, command: str = "") -> Workload:
    return Workload(name, thousands * 1000, options, command.replace("#", RANDOM).split())


SET = workload("SET", 2000, f"-r {KEYS}", f"SET key:# {VALUE}")
HEADLINE = [
    workload("GET", 2000, f"-r {KEYS}", "GET key:#"),
    SET,
    workload("ZRANK", 1000, f"-r {MEMBERS}", "ZRANK ranking member:#"),
    workload("ZADD, new score", 600, f"-r {MEMBERS}", "ZADD ranking # member:#"),
    workload("ZRANGE 0 99, pipeline 8", 100, "-P 8", "ZRANGE ranking 0 99"),
    Workload(
        "EVAL of ZRANGE, ZREM and ZADD",
        200_000,
        f"-r {MEMBERS}",
        ["EVAL", ROTATE, "1", "queue", RANDOM],
    ),
    workload("GET, no pipeline", 200, f"-r {KEYS} -P 1", "GET key:#"),
]
DEFAULT_TESTS = """PING_INLINE PING_MBULK SET GET INCR LPUSH RPUSH LPOP RPOP SADD HSET SPOP ZADD
    ZPOPMIN XADD"""
DEFAULT_SET = [
    *(workload(name, 500, f"-t {name}") for name in DEFAULT_TESTS.split()),
    workload("MSET", 200, "-t MSET"),
    # Its own LRANGE tests also time the filling of the list.
    *(
        workload(f"LRANGE_{n}", 6000 // n, "", f"LRANGE list 0 {n - 1}")
        for n in (100, 300, 500, 600)
    ),
]
OTHERS = [
    workload("MGET of 10", 200, "-r 10000", "MGET" + " {m}#" * 10),
    workload("HGETALL of 10 fields", 300, "-r 10000", "HGETALL hash:#"),
    workload("PFADD", 500, f"-r {KEYS}", "PFADD {u}1 #"),
    workload("PFCOUNT", 500, "", "PFCOUNT {u}2"),
    workload("PFCOUNT of two keys", 20, "", "PFCOUNT {u}2 {u}3"),
    workload("BITCOUNT of 16 KB", 200, "", "BITCOUNT large:000000000000"),
    workload(
        "GEOSEARCH, about 50 found", 20, "", "GEOSEARCH places FROMLONLAT 10 50 BYRADIUS 2 km"
    ),
    workload("PUBLISH", 500, "", "PUBLISH news hello"),
    workload("GET of 16 KB, pipeline 8", 50, "-r 1000 -P 8", "GET large:#"),
    workload("SET of 16 KB, pipeline 8", 50, "-r 1000 -P 8", f"SET large:# {'v' * LARGE}"),
]


@contextmanager
def filled(system: System) -> Iterator[Server]:
    rng = random.Random(1)
    with node(system, cpu=0) as server:
        load_strings(server, range(KEYS))
        for n in range(0, MEMBERS, 100):
            members = " ".join(f"{m} member:{m:012}" for m in range(n, n + 100))
            places = (f"{rng.uniform(9, 11)} {rng.uniform(49.2, 50.8)} {n + m}" for m in range(100))
            lines = [f"ZADD ranking {members}", f"ZADD queue {members}", f"PFADD {{u}}2 {members}"]
            lines += [f"PFADD {{u}}3 {members}", f"GEOADD places {' '.join(places)}"]
            load(server, map(words, lines))
        fields = " ".join(f"field{n} value{n}" for n in range(10))
        for n in range(10_000):
            lines = [f"SET {{m}}{n:012} {VALUE}", f"HSET hash:{n:012} {fields}", "RPUSH list xxx"]
            load(server, map(words, lines))
        load(server, ([b"SET", b"large:%012d" % n, rng.randbytes(LARGE)] for n in range(1000)))
        yield server


@contextmanager
def with_replica(system: System) -> Iterator[Server]:
    """Standalone servers, of which the replica shares the client's CPU."""
    with (
        running(["taskset", "-c", "0", *system.program]) as primary,
        running(["taskset", "-c", "1", *system.program]) as replica,
    ):
        primary.connection.call("CONFIG SET repl-diskless-sync-delay 0")
        replica.connection.call(f"REPLICAOF 127.0.0.1 {primary.port}")
        wait_until(lambda: replica.connection.info()["master_link_status"] == "up", "the sync")
        load_strings(primary, range(KEYS))
        yield primary
        if primary.connection.info("stats")["sync_full"] != "1":
            raise RuntimeError(f"{system.name} lost its replica")


@contextmanager
def with_append_only_file(system: System) -> Iterator[Server]:
    """Without rewrites, which the peers leave to a child process whose time is not counted."""
    with node(system, "--appendonly", "yes", "--auto-aof-rewrite-percentage", "0", cpu=0) as server:
        load_strings(server, range(KEYS))
        yield server


def measure(work: Workload, server: Server) -> list[float]:
    start = cpu_seconds(server.pid)
    benchmark(server, f"-c 50 -P 32 -n {work.requests} {work.options}", *work.command)
    return [work.requests / (cpu_seconds(server.pid) - start) / 1000]


Setting = Callable[[System], AbstractContextManager[Server]]
MAIN = "Commands per CPU-second"
SETTINGS: list[tuple[Setting, dict[str, list[Workload]]]] = [
    (
        filled,
        {
            MAIN: HEADLINE,
            "The same, for other commands": OTHERS,
            "The same, for redis-benchmark's default tests": DEFAULT_SET,
        },
    ),
    (with_replica, {MAIN: [SET._replace(name="SET with a replica")]}),
    (with_append_only_file, {MAIN: [SET._replace(name="SET with an AOF")]}),
]


def run(plan: Plan) -> Iterator[Figure]:
    for setting, groups in SETTINGS:
        wanted = [(title, it) for title in groups for it in groups[title] if plan.wants(it.name)]
        with ExitStack() as stack:
            servers = [stack.enter_context(setting(system)) for system in plan.systems if wanted]
            for title, work in wanted:
                [rates] = plan.medians(servers, partial(measure, work))
                yield Figure(title, work.name, "{:,.0f}k", rates, more_is_better=True)
