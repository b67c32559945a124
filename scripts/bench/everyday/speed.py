"""Commands per second of the primary's CPU time."""

from collections.abc import Iterator
from contextlib import ExitStack

from ...harness.servers import cpu_seconds
from ..figures import Figure, Plan
from .shard import await_replica, shard
from .traffic import Traffic
from .workloads import WORKLOADS

GROUPS = {16: "Everyday work, pipeline 16", 1: "Everyday work, no pipeline"}
SECONDS = 0.5


def measure(traffic: Traffic) -> list[float]:
    rates = []
    for pipeline in GROUPS:
        start = cpu_seconds(traffic.server.pid)
        commands = traffic.run(pipeline, SECONDS)
        await_replica(traffic.server)
        rates.append(commands / (cpu_seconds(traffic.server.pid) - start) / 1000)
    return rates


def empty(traffic: Traffic) -> None:
    connection = traffic.server.connection
    connection.call("FLUSHALL SYNC")
    await_replica(traffic.server)


def run(plan: Plan) -> Iterator[Figure]:
    with ExitStack() as stack:
        servers = [stack.enter_context(shard(system)) for system in plan.systems]
        for workload in (it for it in WORKLOADS if plan.wants(it.name)):
            turns = [Traffic(server, workload) for server in servers]
            for traffic in turns:
                traffic.fill()
                await_replica(traffic.server)
            for group, rates in zip(GROUPS.values(), plan.medians(turns, measure), strict=True):
                yield Figure(group, workload.name, "{:,.0f}k", rates, more_is_better=True)
            for traffic in turns:
                empty(traffic)
