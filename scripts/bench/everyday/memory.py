"""Growth of the process's proportional set size, once loaded and again after churn."""

import time
from collections.abc import Iterator
from functools import partial

from ..figures import Figure, Plan
from ..memory import SETTLE_SECONDS
from ..systems import System, memory_bytes, node
from .traffic import Traffic, Workload
from .workloads import WORKLOADS

GROUPS = ("Everyday data, MB", "Everyday data after churn, MB")
CHURN_STEPS = 1_000_000


def measure(workload: Workload, system: System) -> list[float]:
    with node(system) as server:
        traffic, before = Traffic(server, workload), memory_bytes(server)

        def growth() -> float:
            time.sleep(SETTLE_SECONDS)
            return (memory_bytes(server) - before) / 1e6

        traffic.fill()
        loaded = growth()
        traffic.run(16, steps=CHURN_STEPS)
        return [loaded, growth()]


def run(plan: Plan) -> Iterator[Figure]:
    for workload in (it for it in WORKLOADS if it.shape and plan.wants(it.shape)):
        sizes = plan.medians(plan.systems, partial(measure, workload))
        for group, values in zip(GROUPS, sizes, strict=True):
            yield Figure(group, workload.shape, "{:.1f}", values)
