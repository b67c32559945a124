"""Installs the chart on a real control plane, runs its pods, and disrupts them under load.

The kubelets, the volumes and DNS are stand-ins; docs/kubernetes.md says what that leaves untested.
"""

import argparse
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ..session import begin, require, step
from . import disruptions, rejections, rotations
from .control_plane import start
from .hosts import Hosts
from .load import Load
from .prometheus import Prometheus
from .release import Release


class Trial:
    def __init__(self, release: Release, is_short: bool) -> None:
        self._release, self._is_short, self._load = release, is_short, Load(release)

    def _under_load(self, title: str, action: Callable[[], None], allow_errors: bool) -> None:
        with step(title), self._load.running(allow_errors):
            action()

    def _use(self, **values: object) -> None:
        if any(self._release.values.get(name) != value for name, value in values.items()):
            self._release.apply(**values)

    def form(self) -> None:
        with step("The cluster forms"):
            self._release.apply(durability="replicated")
            self._release.await_health()
            disruptions.check_placement(self._release)
            disruptions.check_setting(self._release, "maxmemory", str(768 << 20))

    def volumes(self) -> None:
        self._use(durability="replicated")
        states = ["serving", "leading"] + ([] if self._is_short else ["in sync", "following"])
        for state in states:
            pod = disruptions.member(self._release, state)
            with step(f"{pod.name} ({state}) loses its volume"), self._load.running(True):
                disruptions.lose_volume(pod)
        disruptions.check_setting(self._release, "maxmemory", str(768 << 20))

    def restarts(self) -> None:
        release = self._release
        self._use(durability="replicated")
        self._under_load("All pods are killed", lambda: disruptions.crash_all(release), True)
        if not self._is_short:
            self._under_load("All pods are deleted", lambda: disruptions.delete_all(release), True)
            self._under_load("A shard is evicted", lambda: disruptions.evict_two(release), True)
            self._under_load("A rolling update", lambda: disruptions.roll(release), True)

    def scaling(self) -> None:
        self._use(durability="replicated")
        for shards in (5, 3) if self._is_short else (5, 3, 5, 3):
            with step(f"The values ask for {shards} shards"), self._load.running(False):
                disruptions.scale(self._release, shards=shards)

    def replicas(self) -> None:
        self._use(durability="replicated")
        for replicas in (2, 1):
            with step(f"The values ask for {replicas} replicas"), self._load.running(False):
                disruptions.scale(self._release, replicas=replicas)

    def reinstall(self) -> None:
        release = self._release
        self._under_load("Helm reinstalls it", lambda: disruptions.reinstall(release), True)

    def settings(self) -> None:
        release = self._release
        self._under_load("Settings change", lambda: disruptions.change_settings(release), False)

    def rotations(self) -> None:
        self._under_load("Credentials rotate", lambda: rotations.rotate_all(self._release), False)

    def drains(self) -> None:
        self._under_load("A host is drained", lambda: disruptions.drain(self._release), False)

    def monitoring(self) -> None:
        with (
            step("The alerts' and the dashboard's metrics exist"),
            self._load.running(False),
            closing(Prometheus(self._release)) as prometheus,
        ):
            prometheus.check_queries()

    def rejections(self) -> None:
        shapes = list(rejections.SHAPES)
        self._use(durability=None)
        with step("Rules that reject packets lead to one writer at a time"):
            for shape in shapes[:1] if self._is_short else shapes:
                require(rejections.overlap(self._release, shape) == 0, "there were two writers")
        if not self._is_short:
            with step("With fastFailover, the same check finds two writers"):
                self._use(fastFailover=True)
                found = any(rejections.overlap(self._release, shape) for shape in shapes)
                require(found, "the check cannot fail")
                self._use(fastFailover=None)


SHORT_PARTS = ["volumes", "restarts", "scaling", "rotations", "monitoring", "rejections"]
PARTS = ["replicas", "reinstall", "settings", "drains", *SHORT_PARTS]


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python3 -m {__spec__.name}", description=__doc__)
    parser.add_argument("slotwise", type=Path)
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--no-zones", action="store_true", help="hosts have no zone label")
    parser.add_argument("--short", action="store_true", help="fewer parts, and fewer cases of each")
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    arguments = parser.parse_args()
    logs = begin("pods-tls" if arguments.tls else "pods")
    hosts = Hosts(arguments.slotwise.resolve(), logs, start(logs), not arguments.no_zones)
    trial = Trial(Release(hosts, arguments.tls), arguments.short)
    trial.form()
    for part in arguments.only or (SHORT_PARTS if arguments.short else PARTS):
        getattr(trial, part)()


if __name__ == "__main__":
    main()
