"""Measures how long stock cluster clients take to write to a failed shard's new primary.

Each application starts an INCR on every shard every 20 ms, whether or not earlier ones have ended.
The first table gives the median time from the fault to the first success on the failed shard. The
second gives the time until every request up to that one has ended, with a reply or an error.
Options after `--` go to the nodes. A lost host needs unshare, ip and nft.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from math import inf
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ..harness.up import running_up
from .application import Application, Command, running_applications
from .faults import FAULTS, enter_own_network, failing
from .libraries import DEFAULT, TUNED, Client

LONGEST_SECONDS = 10
PERIOD_SECONDS = 0.02
# redis-py reloads its map at most once a second, and the first load counts.
WARM_UP_SECONDS = 2
# One on each shard. The last shard fails, so the node that the clients were given stays up.
KEYS = ["b", "c", "a"]
VICTIM = 3


class Gap(NamedTuple):
    first_write: float
    all_ended: float
    errors: int


def measure(commands: Sequence[Command], fault_time: float) -> Gap:
    """`commands` went to the failed shard after the fault."""
    written = min((it.ended for it in commands if it.ended and it.reply), default=inf)
    affected = [it for it in commands if it.started < written]
    ended = max((it.ended or inf for it in affected), default=inf)
    errors = sum(1 for it in affected if it.ended and not it.reply)
    return Gap(written - fault_time, max(written, ended) - fault_time, errors)


def send_round(applications: Sequence[Application]) -> dict[Client, list[Command]]:
    sent = {it.client: [it.request("incr", [key])[0] for key in KEYS] for it in applications}
    time.sleep(PERIOD_SECONDS - time.monotonic() % PERIOD_SECONDS)
    return sent


def warm_up(applications: Sequence[Application]) -> None:
    rounds = [send_round(applications) for _ in range(round(WARM_UP_SECONDS / PERIOD_SECONDS))]
    for client, shard in product(rounds[0], range(len(KEYS))):
        if not any(sent[client][shard].reply for sent in rounds):
            raise RuntimeError(f"{client} fails before the fault: {rounds[0][client][shard].error}")


def trial(
    binary: Path, port: int, node_options: Sequence[str], fault: str, clients: Sequence[Client]
) -> dict[Client, Gap]:
    with (
        running_up(binary, port, ["--restart-after", "never", "--", *node_options]) as data,
        running_applications(clients, port) as applications,
    ):
        pid = int((data / f"node-{VICTIM}/pid").read_text())
        commands: dict[Client, list[Command]] = {client: [] for client in clients}
        warm_up(applications)
        with failing(fault, pid, port + VICTIM - 1) as fault_time:
            while applications and time.time() < fault_time + LONGEST_SECONDS:
                for client, sent in send_round(applications).items():
                    commands[client].append(sent[VICTIM - 1])
                applications = [
                    it
                    for it in applications
                    if measure(commands[it.client], fault_time).all_ended == inf
                ]
            return {client: measure(commands[client], fault_time) for client in clients}


def show(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < LONGEST_SECONDS else f"over {LONGEST_SECONDS} s"


def print_table(
    title: str, gaps: dict[Client, dict[str, list[Gap]]], figure: Callable[[Gap], float]
) -> None:
    faults = [FAULTS[fault] for fault in next(iter(gaps.values()))]
    print(f"{title}\n\n| Client | Settings | {' | '.join(faults)} |")
    print("|---|---|" + "--:|" * len(faults))
    for client, runs in gaps.items():
        settings = f"`{json.dumps(client.settings)}`" if client.settings else "default"
        cells = [show(median(map(figure, rounds))) for rounds in runs.values()]
        print(f"| {client.library} | {settings} | {' | '.join(cells)} |")
    print()


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    libraries = list(dict.fromkeys(client.library for client in DEFAULT))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--port", type=int, default=13001)
    parser.add_argument("--libraries", nargs="+", choices=libraries, default=libraries)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument(
        "--settings",
        nargs="+",
        default=["default", "tuned"],
        help="default, tuned, or a JSON object to try",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--together", type=int, default=len(DEFAULT), help="clients on one cluster")
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    return parser.parse_args(sys.argv[1:end]), sys.argv[end + 1 :]


def main() -> None:
    arguments, node_options = parse_arguments()
    if "lost-host" in arguments.faults:
        enter_own_network()
    clients = [
        client
        for choice in arguments.settings
        for client in {"default": DEFAULT, "tuned": TUNED}.get(choice)
        or [Client(library, json.loads(choice)) for library in arguments.libraries]
        if client.library in arguments.libraries
    ]
    size = arguments.together
    groups = [clients[first : first + size] for first in range(0, len(clients), size)]
    gaps: dict[Client, dict[str, list[Gap]]] = {client: defaultdict(list) for client in clients}
    for _, fault, group in product(range(arguments.rounds), arguments.faults, groups):
        results = trial(arguments.slotwise.resolve(), arguments.port, node_options, fault, group)
        for client, gap in results.items():
            gaps[client][fault].append(gap)
            times = f"wrote {show(gap.first_write)}, all ended {show(gap.all_ended)}"
            print(f"{fault}: {times}, {gap.errors} errors: {client}", file=sys.stderr)
    print_table("Until the first write to the new primary:", gaps, lambda gap: gap.first_write)
    print_table("Until every request before that has ended:", gaps, lambda gap: gap.all_ended)


if __name__ == "__main__":
    main()
