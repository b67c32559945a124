"""A standby, an archive and backups of a cluster that is going through the mixed chaos drill."""

import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from ..harness.resp import Connection
from ..harness.servers import Server, free_ports, running, wait_until
from ..harness.up import running_up
from .ledger import DATABASE, Ledger
from .tool import Tool, following

BOUND_SECONDS = 3
#: The drill stores so many keys that never change.
BALLAST = 3000
BACKUP_PAUSE_SECONDS = 4
KILL_EVERY = 5


def check(tool: Tool, seconds: float, moments: int, seed: int) -> None:
    dice, port = random.Random(seed), free_ports(110)
    source = f"--cluster 127.0.0.1:{port},127.0.0.1:{port + 1},127.0.0.1:{port + 2}"
    line = f"drill chaos --workload mixed --durability replicated --seed {seed}"
    drill = tool.spawn("drill", f"{line} --port {port} --duration {int(seconds) + 600}s")
    with ExitStack() as stack:
        stack.callback(end, drill)
        spread = f"database {DATABASE} --spread {source}"
        wait_until(lambda: tool.attempt(spread).returncode == 0, "the drill's cluster", 0.2)
        with closing(Connection(port + 99)) as router:
            wait_until(lambda: ballast_in(router) == BALLAST, "the drill's first keys", 0.2)
        ledger = Ledger(port + 99)
        ledger.start()
        wait_until(ledger.has_begun, "the first transactions")
        standby = free_ports(210)
        stack.enter_context(running_up(tool.binary, standby, ["--shards", "2", "--replicas", "0"]))
        target = f"--cluster 127.0.0.1:{standby}"
        tool.operate(f"database {DATABASE} --spread {target}")
        tool.operate(f"config set standby yes {target}")
        scratch = stack.enter_context(running([str(tool.binary), "node"]))
        archive = stack.enter_context(
            following(tool, "archive", f"archive {tool.home}/archive {source}")
        )
        follow = f"import --follow 127.0.0.1:{port},127.0.0.1:{port + 1} {target}"
        follower = stack.enter_context(following(tool, "standby", follow))

        start, outcomes = time.time(), Counter[str]()
        while time.time() < start + seconds:
            if drill.poll() is not None:
                sys.exit(f"the drill has ended:\n{tool.log('drill')[-3000:]}")
            outcomes[back_up(tool, source, scratch, ledger)] += 1
            time.sleep(dice.uniform(0, 2 * BACKUP_PAUSE_SECONDS))
            if outcomes.total() % KILL_EVERY == 0:
                follower.restart()
        finish = time.time()
        kills = outcomes.total() // KILL_EVERY
        print(f"Backups: {dict(outcomes)}. The follower was killed {kills} times.")
        ledger.is_stopping.set()
        ledger.join()
        end_writes(tool, source)
        events = Counter(event["kind"] for event in tool.operate(f"events --last 1000 {source}"))
        print(f"Latest events: {events['promoted']} new primaries, {events['resharded']} moves.")
        follower.finish()
        archive.finish()
        keys = tool.operate(f"compare 127.0.0.1:{standby} --settle 0s {source}")["keys"]
        print(f"The standby is equal: {keys} keys.")
        last = tool.operate(f"restore {tool.home}/archive --list")["spans"][-1]["to"]
        tool.operate(f"restore {tool.home}/archive --at {last} --cluster 127.0.0.1:{scratch.port}")
        tool.operate(f"compare 127.0.0.1:{scratch.port} --settle 0s {source}")
        print("So is the archive's last moment.", flush=True)
        end(drill)
        restore_moments(
            tool, scratch, ledger, [dice.uniform(start, finish) for _ in range(moments)]
        )


def end(drill: subprocess.Popen[bytes]) -> None:
    drill.terminate()
    drill.wait()


def end_writes(tool: Tool, source: str) -> None:
    """No shard has so many replicas. The drill's round heals, and then waits for its clients."""
    refuse = f"config set min-replicas-to-write 9 {source}"
    wait_until(lambda: tool.attempt(refuse).returncode == 0, "the coordinators", 0.2)

    def is_calm() -> bool:
        revision = tool.operate(f"status {source}")["revision"]
        time.sleep(2)
        status = tool.operate(f"status {source}")
        states = {node["state"] for shard in status["shards"] for node in shard["nodes"]}
        is_whole = states == {"refusing writes", "in sync"} and not status["reshards"]
        return is_whole and status["revision"] == revision

    wait_until(is_calm, "the cluster to come to rest", patience=300)


def ballast_in(server: Connection) -> int:
    return len(server.pipeline([[b"KEYS", b"*ballast:*"]])[0].items)


def require_ballast(copy: Server) -> None:
    if (count := ballast_in(copy.connection)) != BALLAST:
        raise ValueError(f"only {count} of the {BALLAST} unchanging keys are there")


def back_up(tool: Tool, source: str, scratch: Server, ledger: Ledger) -> str:
    directory = tool.home / "backup"
    shutil.rmtree(directory, ignore_errors=True)
    start = time.time()
    done = tool.attempt(f"backup {directory} {source}")
    if done.returncode:
        print(f"A backup failed, and said so: {done.stderr.splitlines()[-1]}", flush=True)
        return "failed"
    finish = time.time()
    scratch.connection.call("FLUSHALL")
    tool.operate(f"restore {directory} --cluster 127.0.0.1:{scratch.port}")
    require_ballast(scratch)
    if ledger.judge(scratch.connection, finish) > finish - start:
        sys.exit("a backup lacks a transaction from before it began")
    return "whole, during a change" if "changing hands" in done.stderr else "whole"


def restore_moments(tool: Tool, scratch: Server, ledger: Ledger, moments: list[float]) -> None:
    spans = tool.operate(f"restore {tool.home}/archive --list")["spans"]
    covered = [
        [datetime.fromisoformat(span[end]).timestamp() for end in ("from", "to")] for span in spans
    ]
    behind, refused = [], 0
    for moment in (round(moment, 3) for moment in moments):
        at = datetime.fromtimestamp(moment, UTC).isoformat()
        done = tool.attempt(
            f"restore {tool.home}/archive --at {at} --cluster 127.0.0.1:{scratch.port}"
        )
        if done.returncode:
            if (
                any(first <= moment <= last for first, last in covered)
                or "not cover" not in done.stderr
            ):
                sys.exit(f"{at}: {done.stderr}")
            refused += 1
            continue
        require_ballast(scratch)
        behind.append(ledger.judge(scratch.connection, moment))
    behind.sort()
    gaps = [later[0] - earlier[1] for earlier, later in zip(covered, covered[1:], strict=False)]
    print(
        f"{len(behind)} moments were restored, and {refused} refused as in one of {len(gaps)} gaps "
        f"({sum(gaps):.1f} s). The oldest missing write was {behind[len(behind) // 2]:.2f} s old "
        f"at the median, and {behind[-1]:.2f} s at most."
    )
    if behind[-1] > BOUND_SECONDS:
        sys.exit("that is beyond the bound")
