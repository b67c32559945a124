"""Lists the names that programs may rely on, by asking a build for them."""

import json
import re
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from scripts.harness.fleet import address
from scripts.harness.resp import TIMEOUT_SECONDS, Connection
from scripts.harness.servers import free_ports, wait_until

from . import programs, schema
from .programs import COORDINATORS, DASHBOARD, HTTP, Cluster

DRILL = "drill switchover --shards 1 --rate 20"
PROBES = ["/healthz", "/readyz", "/metrics"]
# There is one of these for each command or error that happened to occur.
OCCASIONAL = re.compile(r"(cmdstat_|latency_percentiles_usec_)(?!set$)|errorstat_(?!ERR$)")


def names(binary: Path, source: Path) -> set[str]:
    with programs.scratch() as home:
        return {
            *schema.names(source),
            *command_line(binary),
            *standalone(binary, home),
            *clustered(binary, home),
            *drill(binary, home),
        }


def command_line(binary: Path) -> Iterator[str]:
    overview = programs.output(binary, "--help")
    listed = overview.partition("Commands:\n")[2].partition("\n\n")[0]
    for command in set(re.findall(r"(?m)^  ([a-z-]+)", listed)) - {"help"}:
        yield f"cli {command}"
        subject = ""
        for line in programs.output(binary, f"{command} --help").splitlines():
            if flag := re.match(r" +(?:(-\w), )?(--[a-z-]+)(?: <|  |$)", line):
                subject = f" {flag[2]}"
                yield from (f"cli {command} {name}" for name in flag.groups() if name)
            for choices in re.findall(r" <([a-z]+(?:\|[a-z]+)+)>", line):
                yield from (f"cli {command}{subject} {it}" for it in choices.split("|"))
            for values in re.findall(r"\[possible values: (.*?)\]|^ +- ([a-z-]+)(?::|$)", line):
                yield from (f"cli {command}{subject} {it}" for it in "".join(values).split(", "))
            yield from (f"variable {name}" for name in re.findall(r"\[env: (\w+)", line))
    nowhere = address(free_ports(1))
    for label, command in [
        ("--version", "--version"),
        ("an unknown flag", "status --no-such-flag"),
        ("an unknown node option", "node --no-such-option 1"),
        ("status without a cluster", f"status --cluster {nowhere}"),
        ("doctor without a cluster", f"doctor --cluster {nowhere}"),
    ]:
        yield f"exit {programs.run(binary, command).returncode} for {label}"


def standalone(binary: Path, home: Path) -> Iterator[str]:
    with programs.node(binary, home, "--appendonly yes") as node:
        node.pipeline([[b"SET", b"key", b"value"], [b"INCR", b"key"]])
        yield from (f"option {name.text.decode()}" for name in node.call("CONFIG GET *").items[::2])
        yield from (f"command {name.text.decode()}" for name in node.call("COMMAND LIST").items)
        yield from fields("standalone", node, "INFO everything")


def clustered(binary: Path, home: Path) -> Iterator[str]:
    (home / "cluster").mkdir()
    with programs.cluster(binary, home / "cluster", "--shards 2 --failure-timeout 10s") as cluster:
        with cluster.router() as router:
            # The key is in shard 1, and large enough for the doctor to find.
            router.pipeline([[b"SET", b"b", bytes(5 << 20)], [b"INCR", b"b"]])
            yield from fields("router", router, "INFO")
        for role, port in zip(["primary", "replica"], cluster.members()[0], strict=True):
            with closing(Connection(port)) as node:
                yield from (f"command {it.text.decode()}" for it in node.call("COMMAND LIST").items)
                yield from fields(role, node, "INFO everything")
                yield from fields(role, node, "CLUSTER INFO")
        with closing(Connection(cluster.port + COORDINATORS)) as coordinator:
            yield from fields("coordinator", coordinator, "INFO")
        yield from web(cluster)
        yield from operator_commands(cluster, home)


def fields(role: str, connection: Connection, command: str) -> Iterator[str]:
    for line in connection.call(command).text.decode().splitlines():
        name, colon, value = line.partition(":")
        if colon and not OCCASIONAL.match(name):
            field = f"field {role} {command.removesuffix(' everything')} {name}"
            yield field
            yield from (f"{field} {part}" for part in re.findall(r"(?:^|,)([\w.]+)=", value))


def web(cluster: Cluster) -> Iterator[str]:
    roles = ["coordinator"] * 3 + ["node"] * 4 + ["router"]
    for offset, role in [*enumerate(roles, HTTP), (DASHBOARD, "up")]:
        for route in {"coordinator": [*PROBES, "/"], "up": ["/"]}.get(role, PROBES):
            url = f"http://{address(cluster.port + offset)}{route}"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url, timeout=TIMEOUT_SECONDS) as response:
                body = response.read().decode()
            yield f"route {role} {route}"
            for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", body):
                yield f"metric {role} {name} {kind}"
            for name, labels in re.findall(r"(?m)^(slotwise_\w+)\{(.*)\}", body):
                yield from (f"label {role} {name} {it}" for it in re.findall(r'(\w+)="', labels))


def operator_commands(cluster: Cluster, home: Path) -> Iterator[str]:
    [first, first_replica], [second, second_replica] = cluster.members()
    (home / "keys").write_text("a\nb\n{tag}c\n")
    doctor = programs.run(cluster.binary, cluster.addressed("doctor --window 200ms --json"))
    yield f"exit {doctor.returncode} for doctor with a finding"
    yield from json_keys("doctor", json.loads(doctor.stdout))
    nodes = " ".join(map(address, [first, second, first_replica, second_replica]))
    created = programs.output(cluster.binary, f"create {nodes} --json")
    yield from json_keys("create", json.loads(created))
    for label, arguments in [
        ("keyslot", "a {b}c"),
        ("keyslot --file", home / "keys"),
        ("keyslot --tag-for-slot", "7"),
        ("backup", home / "backup"),
        ("restore", f"{home / 'backup'} --replace"),
        ("import", f"{home / 'dump.rdb'} --replace"),
        ("reshard", f"--slots 0-9 --to {address(second)}"),
        ("rebalance --dry-run", ""),
        ("rebalance", ""),
        ("failover", "--shard 1"),
        ("status", ""),
        ("remove-node", address(second_replica)),
    ]:
        yield from json_keys(label, cluster.operate(f"{label} {arguments}"))
        cluster.settle()
    with closing(Connection(second_replica)) as removed:
        removed.call("CLUSTER RESET")
    # For a moment after a reset, a node of the released build reports the keys that it had.
    joining = f"add-node --as-replica {address(second_replica)}"
    wait_until(
        lambda: programs.run(cluster.binary, cluster.addressed(joining)).returncode == 0, joining
    )
    for label, arguments in [
        ("add-node", f"--as-replica {address(second_replica)}"),
        ("remove-coordinator", address(cluster.port + COORDINATORS + 2)),
        ("events", ""),
    ]:
        yield from json_keys(label, cluster.operate(f"{label} {arguments}"))
    refused = programs.run(cluster.binary, cluster.addressed("failover --shard 9"))
    yield f"exit {refused.returncode} for a refused change"


def drill(binary: Path, home: Path) -> Iterator[str]:
    history = home / "history.json"
    report = programs.output(binary, f"{DRILL} --json --history {history}")
    yield from json_keys("drill", json.loads(report))
    yield from json_keys("drill --history", json.loads(history.read_text()))


def json_keys(label: str, value: Any, path: str = "") -> Iterator[str]:
    """The path to each value, and then the same with its type."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"json {label} {path}.{key}"
            yield from json_keys(label, inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from json_keys(label, inner, f"{path}[]")
    elif value is not None:
        kind = {bool: "boolean", str: "string"}.get(type(value), "number")
        yield f"json {label} {path} {kind}"
