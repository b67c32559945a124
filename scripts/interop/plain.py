"""Clients that know nothing of slots, through the router."""

import operator
from typing import Any

from redis import Redis
from rq import Queue, Retry, SimpleWorker

from .common import HOST, Cluster, counting, expect, run

ROUTER = 99
KEYS = 3000
JOBS = 100


def tools(cluster: Cluster) -> str:
    port = str(cluster.port + ROUTER)
    cli = ["redis-cli", "-p", port]
    expect(run(*cli, "flushall"), "OK\n")
    lines = "".join(f"SET piped:{number} {number}\r\n" for number in range(KEYS))
    expect(run(*cli, "--pipe", answer=lines).splitlines()[-1], f"errors: 0, replies: {KEYS}")
    expect(len(set(run(*cli, "--scan", "--pattern", "piped:*").split())), KEYS)
    expect(f"Sampled {KEYS} keys" in run(*cli, "--bigkeys"), True)
    rows = run("redis-benchmark", "-p", port, "-n", "1000", "-r", "1000", "--csv").splitlines()
    expect(len(rows) > 15, True)
    return f"redis-cli's --pipe, --scan and --bigkeys, and {len(rows) - 1} tests of redis-benchmark"


def redis_py(cluster: Cluster) -> str:
    client: Any = Redis(HOST, cluster.port + ROUTER)
    pairs = {f"plain:{number}": b"%d" % number for number in range(100)}
    client.mset(pairs)
    expect(client.mget(list(pairs)), list(pairs.values()))
    with counting(client.incr, [f"plain:count:{number}" for number in range(30)]) as counts:
        cluster.slotwise("failover", "--shard", "1")
    return f"{counts.total()} increments across a switchover"


def rq(cluster: Cluster) -> str:
    connection = Redis(HOST, cluster.port + ROUTER)
    queue = Queue(connection=connection)
    jobs = [queue.enqueue(operator.add, number, 1) for number in range(JOBS)]
    dependent = queue.enqueue(operator.neg, 7, depends_on=jobs[-1])
    doomed = queue.enqueue(operator.truediv, 1, 0, retry=Retry(2))
    cluster.slotwise("failover", "--shard", "2")
    SimpleWorker([queue], connection=connection).work(burst=True, logging_level="CRITICAL")
    expect([job.return_value() for job in [*jobs, dependent]], [*range(1, JOBS + 1), -7])
    expect(queue.failed_job_registry.get_job_ids(), [doomed.id])
    return f"{JOBS} jobs, one that depends on them, and one that fails after its retries"
