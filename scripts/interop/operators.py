"""Every verb of `redis-cli --cluster`, back to back, on nodes that start out on their own."""

import json
from functools import partial
from pathlib import Path

from ..harness.fleet import Fleet, address, running_fleet
from ..harness.resp import Connection
from ..harness.servers import wait_until
from .common import Cluster, counting, expect, run

KEYS = 1000


def tool(command: str) -> str:
    return run("redis-cli", "--cluster", *command.split(), "--cluster-yes", answer="yes\n")


def node_id(port: int) -> str:
    return Connection(port).call("CLUSTER MYID").text.decode()


def has_every_slot(node: Connection) -> bool:
    return b"cluster_slots_assigned:16384" in node.call("CLUSTER INFO").text


def grow_and_shrink(fleet: Fleet) -> None:
    entry, (primary, replica) = address(fleet.nodes[0]), fleet.nodes[6:]
    first, new = node_id(fleet.nodes[0]), node_id(primary)
    tool(f"add-node {address(primary)} {entry}")
    tool(f"add-node {address(replica)} {entry} --cluster-slave --cluster-master-id {new}")
    tool(f"reshard {entry} --cluster-from {first} --cluster-to {new} --cluster-slots 100")
    tool(f"rebalance {entry} --cluster-weight {new}=0 --cluster-threshold 0.1")
    tool(f"del-node {entry} {new}")
    tool(f"del-node {entry} {node_id(replica)}")
    tool(f"add-node {address(primary)} {entry}")
    tool(f"del-node {entry} {node_id(primary)}")


def break_and_fix(fleet: Fleet) -> None:
    """Two slots are left with most keys on one side or the other, one about to move, and one
    without an owner."""
    source, target = map(Connection, fleet.nodes[:2])
    for tag, moved in [("b", "1"), ("f", "12")]:
        slot = int(source.call(f"CLUSTER KEYSLOT {tag}").text)
        source.call(f"MSET {{{tag}}}1 1 {{{tag}}}2 2 {{{tag}}}3 3")
        target.call(f"CLUSTER SETSLOT {slot} IMPORTING {node_id(fleet.nodes[0])}")
        source.call(f"CLUSTER SETSLOT {slot} MIGRATING {node_id(fleet.nodes[1])}")
        for number in moved:
            source.call(f"MIGRATE 127.0.0.1 {fleet.nodes[1]} {{{tag}}}{number} 0 10000")
    target.call(f"CLUSTER SETSLOT 3301 IMPORTING {node_id(fleet.nodes[0])}")
    source.call("CLUSTER DELSLOTS 3302")
    expect("replied with error" in tool(f"fix {address(fleet.nodes[0])}"), False)
    # The tool gives the lost slot to any primary, and the others hear of that a moment later.
    for node in map(Connection, fleet.nodes[:6]):
        wait_until(partial(has_every_slot, node), "every slot to have an owner")
    client = Cluster(str(fleet.binary), fleet.nodes[0]).client()
    for tag in "bf":
        expect(client.mget([f"{{{tag}}}{number}" for number in "123"]), [b"1", b"2", b"3"])


def check(binary: Path, port: int) -> str:
    with running_fleet(binary, port, 8) as fleet:
        entry, cluster = address(fleet.nodes[0]), Cluster(str(binary), fleet.nodes[0])
        tool(f"create {' '.join(map(address, fleet.nodes[:6]))} --cluster-replicas 1")
        tool(f"check {entry}")
        pairs = {f"key:{number}": str(number).encode() for number in range(KEYS)}
        cluster.client().mset_nonatomic(pairs)
        expect(f"{KEYS} keys in 3 masters" in tool(f"info {entry}"), True)
        expect(tool(f"call {entry} PING").count("PONG"), 6)
        with counting(cluster.increment(), [f"count:{number}" for number in range(300)]):
            grow_and_shrink(fleet)
        break_and_fix(fleet)
        tool(f"check {entry} --cluster-search-multiple-owners")
        expect(cluster.client().mget_nonatomic(list(pairs)), list(pairs.values()))

        (backup := fleet.home / "backup").mkdir()
        tool(f"backup {entry} {backup}")
        expect(len(json.loads((backup / "nodes.json").read_text())), 6)
        expect([file.read_bytes()[:5] for file in backup.glob("*.rdb")], [b"REDIS"] * 3)

        library = "#!lua name=kept\nredis.register_function('one', function() return 1 end)"
        cli = ("redis-cli", "-p", str(fleet.nodes[0]))
        run(*cli, "CONFIG", "SET", "rdbcompression", "no")
        run(*cli, "FUNCTION", "LOAD", library)
        run(*cli, "--functions-rdb", str(file := backup / "functions"))
        expect((b"name=kept" in file.read_bytes(), b"key:" in file.read_bytes()), (True, False))
    return "create, check, info, call, add-node, reshard, rebalance, del-node, fix and backup"
