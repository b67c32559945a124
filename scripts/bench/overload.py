"""Checks that a busy cluster is not taken for a dead one.

Two copies of redis-benchmark load it for the whole time. A script runs for five seconds;
then a shard is given five million keys and flushed. It fails if any shard has changed its primary.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..harness.resp import Connection
from .clusters import slotwise_cluster
from .systems import RANDOM

FLUSHED_KEYS = 5_000_000
SCRIPT_SECONDS = 5


@contextmanager
def loaded(port: int) -> Iterator[Callable[[], bool]]:
    """The result says whether the load goes on; redis-benchmark gives up at its first error."""
    command = f"redis-benchmark --cluster -p {port} -l -q -P 32 -r 300000 -t set,get,sadd".split()
    with ExitStack() as stack:
        loads = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
        for load in loads:
            stack.enter_context(load)
            stack.callback(load.kill)
        yield lambda: all(load.poll() is None for load in loads)


def run_long_script(node: Connection, port: int) -> None:
    runner = Connection(port)
    runner.send([[b"EVAL", b"while true do end", b"1", b"b"]])
    time.sleep(SCRIPT_SECONDS)
    node.call("SCRIPT KILL")
    if b"killed" not in runner.receive().text:
        raise SystemExit("the script did not run")


def fill_and_flush(node: Connection, port: int) -> None:
    while (missing := FLUSHED_KEYS - int(node.call("DBSIZE").text)) > 0:
        fill = f"redis-benchmark -p {port} -P 64 -r 2000000000 -n {missing + 10_000}".split()
        subprocess.run([*fill, "SET", f"{{b}}{RANDOM}", "v"], check=True, capture_output=True)
    node.call("FLUSHALL")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench.overload", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--port", type=int, default=7001)
    arguments = parser.parse_args()
    slotwise, port = arguments.slotwise.resolve(), arguments.port
    with slotwise_cluster(slotwise, port):
        end, node = time.monotonic() + arguments.minutes * 60, Connection(port)
        with loaded(port):
            time.sleep(10)
            run_long_script(node, port)
        with loaded(port) as goes_on:
            fill_and_flush(node, port)
            time.sleep(max(end - time.monotonic(), 10))
            if not goes_on():
                raise SystemExit("the load ended early")
        ask = [slotwise, "events", "--cluster", f"127.0.0.1:{port}", "--last", "1000", "--json"]
        kinds = [event["kind"] for event in json.loads(subprocess.check_output(ask))]
        commands = int(node.info("stats")["total_commands_processed"])
    print(f"{commands:,} commands on the first shard, {kinds.count('failing-over')} failovers")
    raise SystemExit("failing-over" in kinds)


if __name__ == "__main__":
    main()
