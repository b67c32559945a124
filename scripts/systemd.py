"""Checks our systemd units, and that Debian's files for Redis work for a node.

Usage: python3 -m scripts.systemd SLOTWISE

No systemd runs here. This starts the units' own command lines, and listens for their notifications.
It needs `systemd-analyze`, `logrotate` and `apt-get download`, and takes ports from 7400 to 7502.
"""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import redis

UNITS = Path(__file__).resolve().parent.parent / "deploy/systemd"
PATIENCE = 60


def check(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}")
    print(f"ok: {what}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    check(condition(), what)


def replaced(text: str, changes: dict[str, str]) -> str:
    return re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], text)


def settings(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+)=(.*)$", text.replace("\\\n", " ")))


@contextlib.contextmanager
def service(unit: str, variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Starts and stops a unit of `Type=notify` as systemd does."""
    line = re.sub(r"\$\{?(\w+)\}?", lambda it: variables[it[1]], settings(unit)["ExecStart"])
    name = settings(unit)["Description"]
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with manager, tempfile.TemporaryDirectory() as directory:
        manager.bind(f"{directory}/notify")
        manager.settimeout(PATIENCE)
        environment = variables | {"NOTIFY_SOCKET": manager.getsockname()}
        process = subprocess.Popen(
            shlex.split(line), env=environment, cwd="/", stdout=subprocess.DEVNULL
        )
        try:
            check(manager.recv(100).strip() == b"READY=1", f"{name} is ready")
            yield process
            process.terminate()
            has_stopped = process.wait(PATIENCE) == 0 and b"STOPPING=1" in manager.recv(100)
            check(has_stopped, f"{name} stops cleanly")
        finally:
            process.kill()


def verify(units: list[Path]) -> None:
    words = ["systemd-analyze", "verify", "--man=no", *map(str, units)]
    outcome = subprocess.run(words, capture_output=True, text=True, check=False)
    check(
        outcome.returncode == 0 and not outcome.stderr, f"systemd-analyze verify {outcome.stderr}"
    )


def try_ours(slotwise: str, root: Path) -> None:
    """Three hosts, which are three loopback addresses, form the example's cluster."""
    changes = {
        "/usr/local/bin/slotwise": slotwise,
        "/etc/slotwise": str(root),
        "10.0.0.": "127.0.0.",
        "7100": "7500",
        "7101": "7501",
        "7201": "7502",
    }
    for file in UNITS.iterdir():
        (root / file.name).write_text(replaced(file.read_text(), changes))
    verify(list(root.glob("*.service")))
    for name in ("secret", "password"):
        (root / name).write_text(os.urandom(16).hex())
    roles = [("coordinator", ""), ("node@", "7401"), ("node@", "7402"), ("router", "")]
    with contextlib.ExitStack() as running:
        for role, port in roles:
            for host in ("127.0.0.1", "127.0.0.2", "127.0.0.3"):
                variables = settings((root / "environment").read_text())
                variables |= {"ADDRESS": host, "COORDINATOR": f"{host}:7501"}
                unit = (root / f"slotwise-{role}.service").read_text()
                unit = replaced(unit, {"%i": port, "/var/lib/": f"{root}/{host}/"})
                state = root / host / settings(unit).get("StateDirectory", "")
                state.mkdir(parents=True, exist_ok=True)
                running.enter_context(service(unit, variables))
        with redis.Redis("127.0.0.1", 7500, password=(root / "password").read_text()) as router:
            wait_until(lambda: takes_writes(router), "the cluster forms and takes writes")


def takes_writes(router: redis.Redis) -> bool:
    try:
        return bool(router.mset({"a": 1, "b": 2, "c": 3}))
    except redis.RedisError:
        return False


def try_debians(slotwise: str, root: Path) -> None:
    subprocess.run(
        ["apt-get", "download", "-qq", "redis-server"], cwd=root, check=True, capture_output=True
    )
    subprocess.run(["dpkg", "-x", *root.glob("*.deb"), root], check=True)
    places = ["/etc/redis", "/var/lib/redis", "/var/log/redis", "/run/redis"]
    changes = {"/usr/bin/redis-server /etc": f"{slotwise} node {root}/etc", "6379": "7400"}
    changes |= {"/usr/bin/redis-server": slotwise, "/var/run/redis": f"{root}/run/redis"}
    changes |= {place: f"{root}{place}" for place in places}
    for place in places:
        Path(f"{root}{place}").mkdir(parents=True, exist_ok=True)
    unit = next(root.glob("**/redis-server.service"))
    rule, log = root / "etc/logrotate.d/redis-server", root / "var/log/redis/redis-server.log"
    for file in (unit, rule, root / "etc/redis/redis.conf"):
        file.write_text(replaced(file.read_text(), changes))
    verify([unit])
    pidfile = Path(settings(unit.read_text())["PIDFile"])
    with service(unit.read_text(), {}) as node, redis.Redis("127.0.0.1", 7400) as client:
        check(int(pidfile.read_text()) == node.pid, "PIDFile names the process")
        subprocess.run(["logrotate", "--force", "--state", root / "state", rule], check=True)
        check("Ready to accept" in Path(f"{log}.1").read_text(), "logrotate moves the log")
        node.send_signal(signal.SIGHUP)
        client.set("key", "kept")
    check("stopped" in log.read_text() and not pidfile.exists(), "the log goes on in a new file")
    with service(unit.read_text(), {}), redis.Redis("127.0.0.1", 7400) as client:
        check(client.get("key") == b"kept", "the data is there after a restart")


def main() -> None:
    for trial in (try_ours, try_debians):
        with tempfile.TemporaryDirectory() as root:
            trial(str(Path(sys.argv[1]).resolve()), Path(root))


if __name__ == "__main__":
    main()
