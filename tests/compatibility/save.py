"""Writes saved/ with the released binary."""

import argparse
import gzip
import json
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from scripts.harness import release
from scripts.harness.fleet import address
from scripts.harness.resp import Connection
from scripts.harness.servers import wait_until

from . import contents, interface, programs
from .programs import SAVED, Cluster

# A name counts only if it appears every time, since some depend on how a run went.
SURVEYS = 3


def archive(name: str, directory: Path, expected: dict[str, Any]) -> None:
    with zipfile.ZipFile(SAVED / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archived:
        for file in sorted(directory.rglob("*")):
            if file.is_file() and file.name not in ("log", "pid"):
                archived.write(file, file.relative_to(directory))
    (SAVED / f"{name}.json").write_text(json.dumps(expected, indent=1) + "\n")


def rewrite(node: Connection) -> None:
    def is_idle() -> bool:
        state = node.info("persistence")
        return state["aof_rewrite_in_progress"] == state["aof_rewrite_scheduled"] == "0"

    wait_until(is_idle, "an earlier rewrite")
    node.call("BGREWRITEAOF")
    wait_until(is_idle, "the rewrite")


def require(directory: Path, pattern: str, text: bytes) -> None:
    if not any(text in file.read_bytes() for file in directory.rglob(pattern)):
        raise RuntimeError(f"no {pattern} holds {text!r}")


def save_node(binary: Path, name: str, version: int, appends: bool) -> None:
    options = "--aclfile users.acl" + " --appendonly yes" * appends
    with programs.scratch() as directory:
        (directory / "users.acl").touch()
        with programs.node(binary, directory, options) as node:
            contents.begin(node)
            if appends:
                rewrite(node)
            contents.write(node, contents.LATER_WRITES + contents.FIELD_DEADLINES * (version > 11))
            contents.add_user(node)
            node.call("ACL SAVE")
            first = contents.describe(node)
            contents.write(node, ["SELECT 15", "SET elsewhere 15"])
            databases = {"0": first, "15": contents.describe(node)}
        require(directory, "dump.rdb", b"REDIS%04d" % version)
        if appends:
            (directory / "dump.rdb").unlink()
        archive(name, directory, {"options": options, "databases": databases})


def identity(cluster: Cluster) -> dict[str, Any]:
    """What the coordinators' logs and the nodes' state files must bring back."""
    status = cluster.operate("status")
    settings = {name: status[name] for name in ("cluster_id", "failure_timeout_ms", "durability")}
    shards = [
        {"id": it["id"], "slots": it["slots"], "nodes": sorted(node["id"] for node in it["nodes"])}
        for it in status["shards"]
    ]
    return {**settings, "shards": shards}


def save_cluster(binary: Path, name: str, appends: bool) -> None:
    options = "-- --appendonly yes" * appends
    settings = "--shards 2 --failure-timeout 7s --durability replicated"
    with programs.scratch() as directory, programs.scratch() as backup:
        with programs.cluster(binary, directory, f"{settings} {options}") as cluster:
            [primary, _], [target, _] = cluster.members()
            with cluster.router() as router:
                contents.begin(router)
                with closing(Connection(primary)) as node:
                    contents.add_user(node)
                    if appends:
                        rewrite(node)
                cluster.operate(f"reshard --slots 1000-3999 --to {address(target)}")
                cluster.operate("failover --shard 1")
                cluster.settle()
                contents.write(router, contents.LATER_WRITES + contents.FIELD_DEADLINES)
                keys = contents.describe(router)
            events = cluster.operate("events --last 1000")
            expected = {"options": options, "identity": identity(cluster), "events": events}
            if not appends:
                cluster.operate(f"backup {backup}")
                archive("backup", backup, {"keys": keys})
        if appends:
            require(directory, "*.incr.aof", b"#HISTORY")
            for snapshot in directory.rglob("dump.rdb"):
                snapshot.unlink()
        archive(name, directory, {**expected, "keys": keys})


def save_history(binary: Path) -> None:
    with programs.scratch() as directory:
        history = directory / "history.json"
        programs.output(binary, f"{interface.DRILL} --history {history}")
        (SAVED / "drill-history.json.gz").write_bytes(gzip.compress(history.read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help=f"a binary of {release.COMMIT} [default: built]")
    binary = (parser.parse_args().old or release.build()).absolute()
    SAVED.mkdir(exist_ok=True)
    save_node(binary, "node-rdb-11", 11, appends=False)
    save_node(binary, "node-rdb-12", 12, appends=False)
    save_node(binary, "node-aof", 12, appends=True)
    save_cluster(binary, "cluster-rdb", appends=False)
    save_cluster(binary, "cluster-aof", appends=True)
    save_history(binary)
    names = set.intersection(*(interface.names(binary, release.source()) for _ in range(SURVEYS)))
    (SAVED / "interface.txt").write_text("".join(f"{name}\n" for name in sorted(names)))


if __name__ == "__main__":
    main()
