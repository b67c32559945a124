"""Checks that telling clients of failovers and moves does them no harm.

It runs the same seeded events with the nodes' notifications and redirections on, and then off. An
operation is a subject if its shard failed or its slot moved meanwhile, and otherwise a bystander.
It fails if an acknowledged write is lost, or if one of these happens to a client only with them on:
a bystander is reordered, doubled or given some kind of error, or any operation gets a new kind of
error.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ..harness.fleet import address, running_fleet
from ..harness.resp import Connection, Reply
from .application import running_applications
from .audit import DOUBLED, ERROR, LOST, MISANSWERED, OPERATIONS, REORDERED, audit, error_kind
from .events import SHARDS, Cluster
from .libraries import DEFAULT, Client
from .traffic import Traffic, flowing

LIBRARIES = ["redis-py", "ioredis", "node-redis", "go-redis"]
OFF = ["--cluster-client-notifications", "no", "--cluster-client-redirections", "no"]
# Once a client has moved on, what it had sent to the frozen node comes after its newer commands.
REORDERED_IN_FREEZE = "reordered in a freeze"
ROLES = ["bystander", "subject"]

Tally = dict[Client, dict[tuple[str, str], list[str]]]
"""For each client, finding and role, the event of each occurrence."""


def soak(binary: Path, node_options: Sequence[str], arguments: argparse.Namespace) -> Tally:
    clients = [client for client in DEFAULT if client.library in arguments.libraries]
    tally: Tally = {client: defaultdict(list) for client in clients}
    nodes = SHARDS * (1 + arguments.replicas)
    with running_fleet(binary, arguments.port, nodes, ["--save", "", *node_options]) as fleet:
        fleet.operate(
            f"create {' '.join(map(address, fleet.nodes))} --replicas {arguments.replicas}"
            f" --durability replicated --failure-timeout {arguments.failure_timeout}"
        )
        cluster = Cluster(fleet, arguments.seed)
        history: list[tuple[str, set[str], list[Traffic]]] = []
        with running_applications(clients, fleet.nodes[0]) as applications:
            for number in range(1, arguments.events + 1):
                traffic = [
                    Traffic(application, f"{number}:{index}", arguments.seed)
                    for index, application in enumerate(applications)
                ]
                with flowing(traffic):
                    kind, subjects = cluster.disturb()
                    changed = cluster.await_health()
                # On a busy machine, the short failure timeout can cause failovers of its own.
                unplanned = (changed | cluster.await_health()) - subjects
                event = f"{number} ({kind}{', and an unplanned failover' if unplanned else ''})"
                print(f"event {event}", file=sys.stderr)
                history.append((event, subjects | unplanned, traffic))
                for application in applications:
                    # With no listener, these would end the process, bystanders and all.
                    while application.stray_errors:
                        source, message = application.stray_errors.pop()
                        finding = f"{ERROR}{source}: {error_kind(message)}"
                        tally[application.client][finding, "bystander"].append(event)

        def read(tag: str, command: str) -> Reply:
            with closing(Connection(cluster.primary(tag))) as connection:
                return connection.call(command)

        for event, subjects, traffic in history:
            for each in traffic:
                for finding, role in audit(each, subjects, read):
                    is_stale = finding == REORDERED and "freeze" in event
                    label = REORDERED_IN_FREEZE if is_stale else finding
                    tally[each.application.client][label, role].append(event)
    return tally


def print_table(on: Tally, off: Tally) -> None:
    print("| Client | Finding | On: bystander | On: subject | Off: bystander | Off: subject |")
    print("|---|---|--:|--:|--:|--:|")
    usual = [OPERATIONS, REORDERED, REORDERED_IN_FREEZE, DOUBLED, LOST]
    for client in on:
        others = {finding for finding, _ in [*on[client], *off[client]]}.difference(usual)
        for finding in usual + sorted(others):
            counts = [
                len(it[client].get((finding, role), [])) for it in (on, off) for role in ROLES
            ]
            print(f"| {client} | {finding} | {' | '.join(map(str, counts))} |")


def violations(on: Tally, off: Tally, bystanders_only: bool) -> Iterator[str]:
    for client in on:
        when_off = {key for it in off if it.library == client.library for key in off[it]}
        for (finding, role), events in on[client].items():
            roles_when_off = [it for it in ROLES if (finding, it) in when_off]
            if finding in (LOST, MISANSWERED):
                is_harm = True
            elif role == "bystander":
                is_harm = role not in roles_when_off
            else:
                is_harm = finding.startswith(ERROR) and not roles_when_off and not bystanders_only
            if is_harm:
                where = ", ".join(f"{n} in event {it}" for it, n in Counter(events).most_common(5))
                yield f"{client}, {role}: {finding}: {where}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path)
    parser.add_argument("--off-binary", type=Path, help="a build that lacks both, for the off run")
    parser.add_argument("--port", type=int, default=13301)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--events", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--failure-timeout", default="300ms")
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument(
        "--bystanders-only",
        action="store_true",
        help="allow subjects any error, since a short run meets the rare ones by chance",
    )
    arguments = parser.parse_args()
    on = soak(arguments.slotwise, [], arguments)
    off_options = [] if arguments.off_binary else OFF
    off = soak(arguments.off_binary or arguments.slotwise, off_options, arguments)
    print_table(on, off)
    sys.exit("\n".join(violations(on, off, arguments.bystanders_only)) or 0)


if __name__ == "__main__":
    main()
