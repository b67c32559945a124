"""Checks that a busy cluster is not taken for a dead one.

Two copies of redis-benchmark load it for the whole time. Half way, a script runs for five seconds;
then a shard is given five million keys and flushed. It fails if any shard has changed its primary.
"""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from ..harness.resp import Connection
from .failover import System, slotwise_cluster
from .systems import RANDOM

FLUSHED_KEYS = 5_000_000
SPIN = b"""local function now() local time = redis.call('TIME') return time[1] + time[2] / 1e6 end
local start = now()
while now() < start + 5 do end"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench.overload", description=__doc__)
    parser.add_argument("slotwise", type=Path, help="a release build of slotwise")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--port", type=int, default=7001)
    arguments = parser.parse_args()
    slotwise, port = arguments.slotwise.resolve(), arguments.port
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(slotwise_cluster(System("Slotwise", slotwise, None), port, home))
        end, node = time.monotonic() + arguments.minutes * 60, Connection(port)
        # redis-benchmark gives up at its first BUSY.
        node.call("CONFIG SET busy-reply-threshold 10000")
        command = f"redis-benchmark --cluster -p {port} -l -q -P 32 -r 300000 -t set,get,sadd"
        loads = [subprocess.Popen(command.split(), stdout=subprocess.DEVNULL) for _ in range(2)]
        for load in loads:
            stack.enter_context(load)
            stack.callback(load.kill)
        time.sleep(arguments.minutes * 30)
        node.call("EVAL", SPIN, b"1", b"b")
        while (missing := FLUSHED_KEYS - int(node.call("DBSIZE").text)) > 0:
            fill = f"redis-benchmark -p {port} -P 64 -r 2000000000 -n {missing + 10_000}".split()
            subprocess.run([*fill, "SET", f"{{b}}{RANDOM}", "v"], check=True, capture_output=True)
        node.call("FLUSHALL")
        time.sleep(max(end - time.monotonic(), 10))
        if any(load.poll() is not None for load in loads):
            raise SystemExit("the load ended early")
        ask = [slotwise, "events", "--cluster", f"127.0.0.1:{port}", "--last", "1000", "--json"]
        kinds = [event["kind"] for event in json.loads(subprocess.check_output(ask))]
        commands = int(node.info("stats")["total_commands_processed"])
    print(f"{commands:,} commands on the first shard, {kinds.count('failing-over')} failovers")
    raise SystemExit("failing-over" in kinds)


if __name__ == "__main__":
    main()
