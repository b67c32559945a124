"""Runs stock clients and tools, with their default settings, against `slotwise up`."""

import argparse
import random
import socket
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from glide_sync import GlideClusterClient, GlideClusterClientConfiguration, NodeAddress
from redis import Redis

from ..harness.up import running_up
from . import documents, operators, plain, sentinel
from .common import HOST, PATIENCE_SECONDS, Cluster, counting, expect, run

# From the port of `slotwise up` to those of a check that starts its own processes.
OWN_PORTS = 20
# Above the first node's port. `up` gives HTTP ports to three coordinators, six nodes and a router.
DASHBOARD, HTTP, EXPORTER = 200, 300, 400
HTTP_PORTS = 10


def redis_py(cluster: Cluster) -> str:
    client = cluster.client()
    pairs = {f"py:{number}": str(number).encode() for number in range(1000)}
    client.mset_nonatomic(pairs)
    expect(client.mget_nonatomic(list(pairs)), list(pairs.values()))
    expect(len(set(client.scan_iter("py:*"))), len(pairs))
    queue = "{film}:waiting"
    expect(client.pipeline().zadd(queue, {"b": 2, "a": 1}).zrank(queue, "b").execute(), [2, 1])
    with counting(client.incr, [f"count:{number}" for number in range(30)]) as counts:
        for shard in "123":
            cluster.slotwise("failover", "--shard", shard)
    return f"{counts.total()} increments across three switchovers"


def glide(cluster: Cluster) -> str:
    client = GlideClusterClient.create(
        GlideClusterClientConfiguration([NodeAddress(HOST, cluster.port)])
    )
    with counting(client.incr, [f"glide:{number}" for number in range(30)]) as counts:
        cluster.slotwise("failover", "--shard", "3")
        _, second, third = cluster.primaries()
        for mode, target in [("atomic", second), ("keys", third)]:
            cluster.slotwise(
                "reshard", "--slots", "14000-16383", "--to", target["id"], "--mode", mode
            )
    client.close()
    return f"{counts.total()} increments across a switchover and a reshard in each mode"


def redis_cli(cluster: Cluster) -> str:
    cli = ["redis-cli", "-c", "-p", str(cluster.port)]
    for key in "abc":
        expect(run(*cli, "set", key, key), "OK\n")
        expect(run(*cli, "get", key), f"{key}\n")
    report = run("redis-cli", "--cluster", "check", cluster.address)
    expect("All 16384 slots covered" in report, True)
    return "-c and --cluster check"


def redis_benchmark(cluster: Cluster) -> str:
    report = run(*f"redis-benchmark --cluster -p {cluster.port} -n 3000 -r 1000 --csv".split())
    rows = [line for line in report.splitlines() if line.startswith('"')][1:]
    expect(len(rows) >= 15, True)
    return f"{len(rows)} tests"


def reshard(cluster: Cluster) -> str:
    client = cluster.client()
    client.flushall()
    source, target, _ = cluster.primaries()
    candidates = (f"move:{number}" for number in range(100_000))
    moving = [key for key in candidates if client.keyslot(key) < cluster.resharded_slots]
    # One crowded slot stays open for long enough that the client is sure to be sent an ASK.
    moving += [f"{{{moving[0]}}}{number}" for number in range(len(moving))]
    random.Random(1).shuffle(moving)
    resting = {key: key.encode() for key in moving[1::2]}
    client.mset_nonatomic(resting)

    def redirections() -> Counter[str]:
        node: Any = Redis(HOST, int(source["address"].split(":")[1]))
        stats = node.info("errorstats")
        return Counter({kind: stats.get(f"errorstat_{kind}", {}).get("count", 0) for kind in KINDS})

    before, start = redirections(), time.monotonic()
    with counting(cluster.increment(), moving[::2]) as counts:
        options = f"--cluster-from {source['id']} --cluster-to {target['id']} --cluster-yes"
        options += f" --cluster-slots {cluster.resharded_slots}"
        run("redis-cli", "--cluster", "reshard", cluster.address, *options.split())
        seconds = time.monotonic() - start
    seen = redirections() - before
    expect(set(seen), set(KINDS))
    expect(client.mget_nonatomic(list(resting)), list(resting.values()))
    expect(cluster.slotwise("status")["shards"][1]["slots"][0], [0, cluster.resharded_slots - 1])
    run("redis-cli", "--cluster", "check", cluster.address)
    moved = f"{cluster.resharded_slots} slots in {seconds:.1f} s"
    return f"{moved}, {counts.total()} increments, {dict(seen)}"


def fetch(port: int, path: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{HOST}:{port}{path}", timeout=PATIENCE_SECONDS) as response:
        return str(response.read().decode())


def promtool(cluster: Cluster) -> str:
    samples = 0
    for offset in [DASHBOARD, *range(HTTP, HTTP + HTTP_PORTS)]:
        metrics = fetch(cluster.port + offset, "/metrics")
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
        samples += metrics.count("\nslotwise_")
    expect(samples > 500, True)
    return f"{samples} samples from every role"


def redis_exporter(cluster: Cluster) -> str:
    """Scrapes the first shard's two nodes, so a primary and a replica."""
    port, samples = cluster.port + EXPORTER, 0
    options = [f"-redis.addr=redis://{cluster.address}", f"-web.listen-address={HOST}:{port}"]
    command = ["prometheus-redis-exporter", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as exporter:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_listening(port):
                expect(exporter.poll() is None and time.monotonic() < deadline, True)
                time.sleep(0.02)
            for node in cluster.slotwise("status")["shards"][0]["nodes"]:
                lines = fetch(port, f"/scrape?target=redis://{node['address']}").splitlines()
                values = dict(line.rsplit(" ", 1) for line in lines if line.startswith("redis_"))
                expect(values['redis_exporter_last_scrape_error{err=""}'], "0")
                expect([values["redis_up"], values["redis_cluster_state"]], ["1", "1"])
                expect(float(values["redis_cpu_user_main_thread_seconds_total"]) > 0, True)
                lags = [name for name in values if name.startswith("redis_connected_slave_lag")]
                expect(len(lags), int(node["role"] == "primary"))
                samples += len(values)
        finally:
            exporter.terminate()
        log = exporter.communicate()[1]
    expect([line for line in log.splitlines() if "level=info" not in line], [])
    return f"{samples} samples from a primary and a replica"


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def node_script(name: str) -> Callable[[Cluster], str]:
    script = str(Path(__file__).with_name(f"{name}.js"))
    return lambda cluster: run("node", script, cluster.binary, str(cluster.port)).strip()


def apart(check: Callable[[Path, int], str]) -> Callable[[Cluster], str]:
    return lambda cluster: check(Path(cluster.binary), cluster.port + OWN_PORTS)


KINDS = ("ASK", "MOVED")
CHECKS = {
    "redis-py": redis_py,
    "ioredis": node_script("ioredis"),
    "redis-cli": redis_cli,
    "redis-benchmark": redis_benchmark,
    "reshard": reshard,
    "bullmq": node_script("bullmq"),
    "valkey-glide": glide,
    "node-redis": node_script("node-redis"),
    "redis-py-json": documents.redis_py,
    "node-redis-json": node_script("node-redis-json"),
    "redis-cli-cluster": apart(operators.check),
    "redis-py-sentinel": apart(sentinel.redis_py),
    "ioredis-sentinel": apart(sentinel.ioredis),
    "router-tools": plain.tools,
    "router-redis-py": plain.redis_py,
    "router-rq": plain.rq,
    "promtool": promtool,
    "redis-exporter": redis_exporter,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path)
    parser.add_argument("--port", type=int, default=7001)
    parser.add_argument("--slots", type=int, default=2000, help="how many redis-cli reshards")
    parser.add_argument("--only", action="append", choices=CHECKS)
    arguments = parser.parse_args()
    cluster = Cluster(str(arguments.slotwise.resolve()), arguments.port, arguments.slots)
    with running_up(Path(cluster.binary), cluster.port, ["--http-port", str(cluster.port + HTTP)]):
        for name in arguments.only or CHECKS:
            print(f"{name}: {CHECKS[name](cluster)}", flush=True)


if __name__ == "__main__":
    main()
