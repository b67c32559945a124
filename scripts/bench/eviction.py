"""How well `maxmemory` is kept, and how well the memory is used as a cache."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .figures import Figure, Plan
from .systems import System, load, memory_bytes, node

LIMIT = 64 << 20
KEYS = 2_000_000
REQUESTS = 2_000_000
ZIPF_EXPONENT = 0.9
PIPELINE = 200


def overshoot(system: System, policy: str) -> float:
    """The peak resident set over the limit plus the idle one, while ten limits are written."""
    rng = random.Random(1)
    with node(system, "--maxmemory", str(LIMIT), "--maxmemory-policy", policy) as server:
        idle = memory_bytes(server, "Rss")
        peak, written, numbers = idle, 0, itertools.count()
        while written < 10 * LIMIT:
            values = [b"v" * rng.randrange(50, 1500) for _ in range(10_000)]
            load(server, ([b"SET", b"key:%012d" % next(numbers), value] for value in values))
            written += sum(map(len, values))
            peak = max(peak, memory_bytes(server, "Rss"))
    return peak / (LIMIT + idle) - 1


def hit_rate(system: System, policy: str, trace: list[bytes]) -> float:
    """Each miss is followed by a write. The first half of the trace only warms the cache."""
    hits = 0
    with node(system, "--maxmemory", str(LIMIT), "--maxmemory-policy", policy) as server:
        for start in range(0, len(trace), PIPELINE):
            keys = trace[start : start + PIPELINE]
            replies = server.connection.pipeline([[b"GET", key] for key in keys])
            missed = [key for key, reply in zip(keys, replies, strict=True) if reply.kind != "$"]
            load(server, ([b"SET", key, b"v" * 400] for key in missed))
            hits += len(keys) - len(missed) if start >= len(trace) // 2 else 0
    return hits / (len(trace) // 2)


def measure(policy: str, trace: list[bytes], system: System) -> list[float]:
    return [overshoot(system, policy), hit_rate(system, policy, trace)]


def run(plan: Plan) -> Iterator[Figure]:
    weights = [rank**-ZIPF_EXPONENT for rank in range(1, KEYS + 1)]
    trace = [b"key:%012d" % n for n in random.Random(1).choices(range(KEYS), weights, k=REQUESTS)]
    # The workloads are seeded and untimed, so one round is enough.
    once = replace(plan, rounds=1)
    for policy in filter(plan.wants, ["allkeys-lru", "allkeys-lfu"]):
        excess, hits = once.medians(plan.systems, partial(measure, policy, trace))
        yield Figure("Hit rate as a cache", policy, "{:.1%}", hits, more_is_better=True)
        yield Figure("Peak RSS beyond maxmemory and the idle footprint", policy, "{:+.1%}", excess)
