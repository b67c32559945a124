"""Sentinel clients on one shard, through a switchover and then a crash."""

from pathlib import Path
from typing import Any

from redis import sentinel
from redis.exceptions import ConnectionError

from ..harness.fleet import running_fleet
from ..harness.servers import wait_until
from .common import HOST, counting, expect, run

SERVICE = "shard-1"


def redis_py(binary: Path, port: int) -> str:
    with running_fleet(binary, port, 2) as fleet:
        fleet.create(fleet.nodes)
        factory: Any = sentinel.Sentinel
        group = factory([(HOST, coordinator) for coordinator in fleet.coordinators])
        client = group.master_for(SERVICE)
        client.mset({"a": 1, "b": 2})
        group.sentinels[0].execute_command("SENTINEL FAILOVER", SERVICE)

        def follows(primary: int) -> bool:
            try:
                return bool(client.info("server")["tcp_port"] == primary)
            except ConnectionError:
                return False

        wait_until(lambda: follows(fleet.nodes[1]), "the client to follow a switchover")
        with counting(client.incr, ["count"]) as counts:
            wait_until(lambda: counts.total() > 100, "some increments")
        fleet.processes[fleet.nodes[1]].kill()
        wait_until(lambda: follows(fleet.nodes[0]), "the client to follow a failover")
        expect(client.incr("count"), counts.total() + 1)
        expect(client.mget("a", "b"), [b"1", b"2"])
    return "followed SENTINEL FAILOVER and a crash"


def ioredis(binary: Path, port: int) -> str:
    with running_fleet(binary, port, 2) as fleet:
        fleet.create(fleet.nodes)
        script = str(Path(__file__).with_name("ioredis-sentinel.js"))
        return run("node", script, str(binary), str(fleet.nodes[0]), str(port)).strip()
