"""A copy of a Redis or Valkey Cluster that fails over and reshards under writes."""

import random
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from redis import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from ..harness.resp import Connection
from ..harness.servers import Server, free_ports, running, wait_until
from ..harness.up import running_up
from .tool import Tool, following

OPTIONS = "--cluster-enabled yes --cluster-node-timeout 2000 --repl-diskless-sync-delay 0"
WRITES = """INCR {a}count|SET {a}string {n}|SET {a}brief {n} PX 300|PEXPIRE {a}string 9999999
DEL {a}string
RPUSH {a}list {n}|LMOVE {a}list {a}done LEFT RIGHT|LTRIM {a}done -20 -1|SADD {a}set {n}|SPOP {a}set
SUNIONSTORE {a}union {a}set|ZINCRBY {a}scores 0.1 {n}|HINCRBY {a}hash {n} 1|PFADD {a}unique {n}
HPEXPIRE {a}hash 9999999 FIELDS 1 {n}|XADD {a}stream MAXLEN 20 * n {n}|RENAME {a}count {a}old"""


def write(port: int, dice: random.Random, is_over: threading.Event) -> None:
    client = RedisCluster("127.0.0.1", port)
    templates = WRITES.replace("\n", "|").split("|")
    while not is_over.wait(0.001):
        line = dice.choice(templates).format(a=f"{{{dice.randrange(500)}}}", n=dice.randrange(30))
        with suppress(RedisError, RedisClusterException):
            client.execute_command(*line.split())  # type: ignore[no-untyped-call]


def is_linked(server: Server) -> bool:
    return server.connection.info("replication").get("master_link_status") == "up"


def check_replica(tool: Tool, program: Path) -> None:
    """Valkey sends a field's deadline only to a replica that says which version it is."""
    with running([str(program), "--repl-diskless-sync-delay", "0"]) as source:
        source.connection.call("HSET hash a 1")
        source.connection.call("HEXPIRE hash 1000 FIELDS 1 a")
        node = [str(tool.binary), "node", "--replicaof", "127.0.0.1", str(source.port)]
        with running(node) as replica:
            wait_until(lambda: is_linked(replica), "our replica")
            ends = f"127.0.0.1:{source.port} --cluster 127.0.0.1:{replica.port}"
            tool.operate(f"compare {ends} --settle 0s")


def check(tool: Tool, program: Path, rounds: int, seed: int) -> None:
    dice, is_over = random.Random(seed), threading.Event()
    cli = str(program.with_name(program.name.replace("server", "cli")))

    def manage(line: str) -> None:
        words = [cli, "--cluster", *line.split(), "--cluster-yes"]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL, timeout=300)

    def is_agreed() -> bool:
        return (
            subprocess.run(
                [cli, "--cluster", "check", addresses[0]], capture_output=True
            ).returncode
            == 0
        )

    def has_role(server: Server, role: str) -> Callable[[], bool]:
        return lambda: server.connection.info("replication")["role"] == role

    check_replica(tool, program)
    with ExitStack() as stack:
        servers = [stack.enter_context(running([str(program), *OPTIONS.split()])) for _ in range(6)]
        addresses = [f"127.0.0.1:{server.port}" for server in servers]
        manage(f"create {' '.join(addresses)} --cluster-replicas 1")
        wait_until(lambda: sum(map(is_linked, servers)) == 3, "the replicas")
        port = free_ports(210)
        stack.enter_context(running_up(tool.binary, port, ["--shards", "2", "--replicas", "0"]))
        writer = threading.Thread(target=write, args=(servers[0].port, dice, is_over), daemon=True)
        writer.start()
        line = f"import --follow {addresses[0]} --cluster 127.0.0.1:{port}"
        follower = stack.enter_context(following(tool, "follower", line))
        for _ in range(rounds):
            replica = dice.choice([server for server in servers if is_linked(server)])
            replica.connection.call(f"CLUSTER FAILOVER {dice.choice(['', 'TAKEOVER'])}")
            wait_until(has_role(replica, "master"), "a failover")
            wait_until(lambda: sum(map(is_linked, servers)) == 3, "the replicas")
            time.sleep(3)
            wait_until(is_agreed, "the nodes to agree")
            primaries = [server for server in servers if not is_linked(server)]
            source, target = (
                it.connection.call("CLUSTER MYID").text.decode() for it in dice.sample(primaries, 2)
            )
            ends = f"--cluster-from {source} --cluster-to {target}"
            manage(f"reshard {addresses[0]} {ends} --cluster-slots 300")
            # The tool exits with 0 even if it has left a slot open.
            wait_until(is_agreed, "the reshard to be whole")
            if dice.random() < 0.5:
                follower.restart()
            time.sleep(1)
        is_over.set()
        writer.join()
        time.sleep(1)
        follower.await_sync()
        follower.finish()
        keys = tool.operate(f"compare {addresses[0]} --settle 0s --cluster 127.0.0.1:{port}")[
            "keys"
        ]
        with closing(Connection(servers[0].port)) as connection:
            info = connection.info("server")
        version = info.get("valkey_version", info["redis_version"])
        print(
            f"Equal after {rounds} failovers and reshards of {program.name} {version}: {keys} keys."
        )
