"""Measures the router: its speed beside twemproxy's, and the wait across a killed primary."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

from ..harness.resp import Connection
from ..harness.servers import Server, cpu_seconds, free_port, running
from .clusters import PORT, slotwise_cluster, wait_for
from .systems import RANDOM, load_strings

KEYS = 100_000
REQUESTS = 2_000_000
ROUNDS = 5
DRILLS = 20


@contextmanager
def proxy(command: list[str], port: int) -> Iterator[Server]:
    with subprocess.Popen(["taskset", "-c", "0", *command], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(command[0], lambda: bool(Connection(port).call("GET key")))
            with closing(Connection(port)) as connection:
                yield Server(port, Path(), connection, process.pid)
        finally:
            process.kill()


def twemproxy(stack: ExitStack, binary: str, slotwise: Path, home: Path) -> Server:
    """In front of three standalone Slotwise nodes, so that only the proxies differ."""
    program = ["taskset", "-c", "1", str(slotwise), "node"]
    nodes, port = [stack.enter_context(running(program)) for _ in range(3)], free_port()
    servers = "".join(f"    - 127.0.0.1:{node.port}:1\n" for node in nodes)
    settings = home / "twemproxy.yml"
    settings.write_text(f"pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n{servers}")
    command = [binary, "-c", str(settings), "-a", "127.0.0.1", "-s", str(free_port())]
    command += ["-o", str(home / "twemproxy.log")]
    return stack.enter_context(proxy(command, port))


def router(stack: ExitStack, slotwise: Path) -> Server:
    home = stack.enter_context(slotwise_cluster(slotwise, PORT))
    for pid in home.glob("node-*/pid"):
        pin = ["taskset", "--all-tasks", "--pid", "--cpu-list", "1", pid.read_text().strip()]
        subprocess.run(pin, check=True, capture_output=True)
    port, secret = free_port(), str(home / "secret")
    command = [str(slotwise), "router", "--port", str(port), "--secret-file", secret]
    return stack.enter_context(proxy([*command, "--cluster", f"127.0.0.1:{PORT}"], port))


def rate(server: Server) -> float:
    options = f"-q -p {server.port} -c 50 -P 32 -n {REQUESTS} -r {KEYS} GET key:{RANDOM}"
    start = cpu_seconds(server.pid)
    command = ["taskset", "-c", "1", "redis-benchmark", *options.split()]
    subprocess.run(command, check=True, capture_output=True)
    return REQUESTS / (cpu_seconds(server.pid) - start)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench.router", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--twemproxy", default="nutcracker", help="its binary")
    arguments = parser.parse_args()
    slotwise = arguments.slotwise.resolve()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        proxies = {
            "Router": router(stack, slotwise),
            "twemproxy": twemproxy(stack, arguments.twemproxy, slotwise, home),
        }
        for server in proxies.values():
            load_strings(server, range(KEYS))
        turns = [[rate(server) for server in proxies.values()] for _ in range(ROUNDS)]
    for name, rates in zip(proxies, zip(*turns, strict=True), strict=True):
        print(f"{name}: {median(rates):,.0f} GETs per CPU-second")
    drill = [slotwise, "drill", "kill-primary", "--router", "--json"]
    shards = [json.loads(subprocess.check_output(drill))["shards"][0] for _ in range(DRILLS)]
    waits = [shard["outage_ms"] for shard in shards]
    failed = [sum(shard["writes"][kind] for shard in shards) for kind in ("unknown", "refused")]
    print(f"Across a killed primary: median {median(waits):.0f} ms, longest {max(waits):.0f} ms")
    print(f"In all {DRILLS} drills, {failed[0]} writes were in doubt and {failed[1]} refused")


if __name__ == "__main__":
    main()
