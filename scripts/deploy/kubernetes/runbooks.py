"""Breaks a cluster in each way that docs/runbooks.md knows, and mends it with the page's commands.

Before each, the alert must fire, the doctor must have a finding and `status --check` must fail.
Afterwards all three must be clear, and the data whole.
"""

import argparse
import json
import re
import shlex
import subprocess
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ...harness.servers import wait_until
from ..session import ROOT, SCRATCH, Failure, begin, note, require, step
from .control_plane import start
from .hosts import Hosts
from .incidents import INCIDENTS, Incident, Variables, shorten_certificate
from .prometheus import ALERTS, Prometheus
from .release import NAME, Release

PAGE = (ROOT / "docs" / "runbooks.md").read_text()
PREAMBLE = "Before you start"
KEYS = [f"key:{number}".encode() for number in range(100)]
# What a busy machine, a debug build or an earlier incident leaves for the doctor.
UNRELATED_FINDINGS = {"slow-command", "slow-client", "fragmentation", "swap"}
LASTING_FINDINGS = {"A lost zone": {"one-place"}}


def procedures() -> dict[str, str]:
    """The commands under each heading that has some."""
    _, *parts = re.split(r"(?m)^##+ (.*)\n", PAGE)
    blocks = [re.findall(r"(?s)```sh\n(.*?)```", text) for text in parts[1::2]]
    return {title: "".join(it) for title, it in zip(parts[::2], blocks, strict=True) if it}


def check_coverage() -> None:
    staged = {PREAMBLE} | {it.runbook for it in INCIDENTS}
    require(staged == set(procedures()), f"no incident or no runbook: {staged ^ set(procedures())}")
    for alert in re.findall(r"alert: (\w+)", ALERTS):
        require(f"\n## {alert}\n" in PAGE, f"{alert} has no runbook")
        require(f"runbooks.md#{alert.lower()}\n" in ALERTS, f"{alert} does not name its runbook")
        require(any(alert == f"Slotwise{it.alert}" for it in INCIDENTS), f"{alert} is not staged")


class Operator:
    def __init__(self, release: Release) -> None:
        self._release, self._prometheus = release, Prometheus(release)

    def handle(self, incident: Incident) -> None:
        variables = incident.cause(self._release)
        alert = f"Slotwise{incident.alert}"
        self._expect(lambda: alert in self._prometheus.alerts("firing"), f"{alert} to fire")
        if incident.finding:
            self._expect(lambda: incident.finding in self._findings(), f"{incident.finding}")
        if incident.fails_check:
            done = self._release.operate("status --check")
            require(done.returncode != 0, f"status --check passes:\n{done.stdout}")
        note(f"firing: {', '.join(sorted(self._prometheus.alerts('firing')))}")

        self._follow(procedures()[incident.runbook], variables)
        self._release.await_health()
        self._prometheus.await_scrapes()
        self._expect(lambda: not self._prometheus.alerts(), "the alerts to clear")
        expected = UNRELATED_FINDINGS | LASTING_FINDINGS.get(incident.runbook, set())
        self._expect(lambda: self._findings() <= expected, "the findings to clear")
        with closing(self._release.connect()) as router:
            values = [item.text for item in router.call("MGET", *KEYS).items]
            require(values == KEYS, "keys were lost")
        write_keys(self._release)

    def _findings(self) -> set[str]:
        done = self._release.operate("doctor --json --window 500ms")
        require(done.returncode in (0, 3), f"the doctor cannot look: {done.stderr}")
        return {finding["code"] for finding in json.loads(done.stdout)["findings"]}

    def _expect(self, condition: Callable[[], bool], what: str) -> None:
        try:
            wait_until(condition, what, pause=0.5)
        except TimeoutError as error:
            views = [self._release.operate(command).stdout for command in ("status", "doctor")]
            raise Failure(f"{error}\n{self._prometheus.alerts()}\n{''.join(views)}") from error

    def _follow(self, commands: str, variables: Variables) -> None:
        settings = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
        script = self._exec_stand_in() + settings + procedures()[PREAMBLE] + commands
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=SCRATCH,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        with (self._release.hosts.logs / "operator.log").open("a") as log:
            log.write(f"{settings}{commands}\n{done.stdout}\n")
        require(done.returncode == 0, f"{settings}{commands}\n{done.stdout}")

    def _exec_stand_in(self) -> str:
        """`kubectl exec` needs a real kubelet, so a shell function takes its place."""
        running = {pod.name: pod.container for pod in self._release.servers() if pod.container}
        running[f"deploy/{NAME}-router"] = self._release.router()
        cases = [
            f'{name}) {shlex.join(it.launcher())} "${{@:4}}" ;;' for name, it in running.items()
        ]
        return f"""kubectl() {{
            if [ "$1" != exec ]; then command kubectl "$@"; return; fi
            case $2 in {" ".join(cases)} *) echo "$2 is not running"; false ;; esac
        }}\n"""


def write_keys(release: Release) -> None:
    with closing(release.connect()) as router:
        router.call("MSET", *[word for key in KEYS for word in (key, key)])


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python3 -m {__spec__.name}", description=__doc__)
    parser.add_argument("slotwise", type=Path)
    parser.add_argument("--only", nargs="+", metavar="HEADING", choices=sorted(procedures()))
    arguments = parser.parse_args()
    incidents = [it for it in INCIDENTS if not arguments.only or it.runbook in arguments.only]
    has_tls = any(it.cause is shorten_certificate for it in incidents)
    check_coverage()
    logs = begin("runbooks")
    release = Release(Hosts(arguments.slotwise.resolve(), logs, start(logs), True), has_tls)
    with step("The cluster forms"):
        release.apply(durability="replicated")
        release.await_health()
        write_keys(release)
        operator = Operator(release)
    for incident in incidents:
        with step(incident.runbook):
            operator.handle(incident)


if __name__ == "__main__":
    main()
