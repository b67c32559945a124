"""Runs the image's default command and the Compose file's services, and uses their mapped ports.

Usage: python3 -m scripts.deploy.containers SLOTWISE
"""

import json
import re
import secrets
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..harness.resp import Connection, ReplyError
from ..harness.servers import wait_until
from .container import DEFAULT_COMMAND, ENTRYPOINT, Container, Process, instruction
from .network import GATEWAY, Network, forward, unforward_all
from .session import DEPLOY, SCRATCH, begin, require, run, step

LOOPBACK = "127.0.0.1"
NODE, ROUTER, SENTINEL, DASHBOARD = 7001, 7100, 7101, 7201
# One for each of three shards.
KEYS = ("b", "c", "a")
DOCKER_GRACE_SECONDS = 10


def directory(name: str) -> Path:
    (SCRATCH / name).mkdir(exist_ok=True)
    return SCRATCH / name


def exposed_ports() -> list[int]:
    ranges = re.findall(r"(\d+)(?:-(\d+))?", instruction("EXPOSE"))
    return [port for first, last in ranges for port in range(int(first), int(last or first) + 1)]


def redis_cli(host: str, port: int, command: str) -> str:
    words = ["redis-cli", "-h", host, "-p", str(port), *command.split()]
    done = subprocess.run(words, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def dashboard_status(host: str, *options: str) -> int:
    curl = "curl --silent --noproxy * --output /dev/null --write-out %{http_code}"
    return int(run(*curl.split(), *options, f"http://{host}:{DASHBOARD}/"))


class Image:
    def __init__(self, binary: Path, network: Network, logs: Path) -> None:
        self._network, self._logs = network, logs
        volumes = {instruction("VOLUME"): directory("up")}
        self.container = Container(binary, network, network.attach("up"), {}, volumes)

    def start(self, name: str, host: str, *more: str, **environment: str) -> tuple[Process, str]:
        """A new container on the same volume, published on `host`. Returns what it printed."""
        self._network.detach(self.container.interface)
        interface = self._network.attach("up")
        self.container = replace(self.container, interface=interface, environment=environment)
        unforward_all()
        for port in [*exposed_ports(), SENTINEL]:
            forward(host, port, interface, port)
        log = self._logs / f"{name}.log"
        process = self.container.start([*ENTRYPOINT, *DEFAULT_COMMAND, *more], log)
        wait_until(lambda: "Ready" in log.read_text() or process.status() is not None, name, 0.1)
        require(process.status() is None, log.read_text())
        return process, log.read_text()


def check_image(image: Image) -> None:
    with step("The default command serves through mapped ports, and warns that it is open"):
        process, output = image.start("default", LOOPBACK)
        require("There is no password" in output, output)
        require(f"addr={GATEWAY}:" in redis_cli(LOOPBACK, NODE, "client info"), "not from afar")
        for key in KEYS:
            require(redis_cli(LOOPBACK, NODE, f"-c set {key} {key}") == "OK", f"cannot set {key}")
        require(redis_cli(LOOPBACK, ROUTER, "mget a b c").split() == ["a", "b", "c"], "no router")
        require(redis_cli(LOOPBACK, SENTINEL, "ping") == "PONG", "no Sentinel port")
        require(dashboard_status(LOOPBACK) == 200, "no dashboard")
        done = image.container.execute("slotwise", "failover", "--shard", "1")
        require(done.returncode == 0, done.stderr)
        require(redis_cli(LOOPBACK, NODE, "-c get b") == "b", "clients do not follow a failover")
        require(process.stop(DOCKER_GRACE_SECONDS) == 0, "it did not stop cleanly in time")

    with step("A new container has the data, asks for a password, and announces another address"):
        password = secrets.token_hex(16)
        process, output = image.start(
            "password", GATEWAY, "--announce", GATEWAY, SLOTWISE_PASSWORD=password
        )
        require("There is no password" not in output, output)
        for port in (NODE, ROUTER, SENTINEL):
            require("NOAUTH" in redis_cli(GATEWAY, port, "ping"), f"port {port} is open")
        require(dashboard_status(GATEWAY) == 401, "the dashboard is open")
        require(dashboard_status(GATEWAY, "--user", f":{password}") == 200, "no dashboard")
        for port in (NODE, ROUTER):
            for key in KEYS:
                value = redis_cli(GATEWAY, port, f"--no-auth-warning -a {password} -c get {key}")
                require(value == key, f"port {port} answers {value} for {key}")
        inside = image.container.execute("redis-cli", "-p", str(ROUTER), "get", "a")
        require(inside.stdout == "a\n", f"the image's redis-cli: {inside}")
        require(process.stop(DOCKER_GRACE_SECONDS) == 0, "it did not stop cleanly in time")

    with step("Protected mode stays on unless it is turned off"):
        bare = replace(image.container, environment={})
        done = bare.execute(*ENTRYPOINT, "up", "--dir", "/data", "--bind", "0.0.0.0")
        require(done.returncode == 1 and "--protected-mode no" in done.stderr, done.stderr)


class Compose:
    def __init__(self, binary: Path, network: Network, logs: Path) -> None:
        self._binary, self._network, self._logs = binary, network, logs
        home = directory("compose")
        options = ["--file", DEPLOY / "compose.yaml", "--project-directory", home]
        model = json.loads(run("docker-compose", *map(str, options), "config", "--format=json"))
        self.services: dict[str, Any] = model["services"]
        self.secrets = {name: Path(it["file"]) for name, it in model["secrets"].items()}
        for file in self.secrets.values():
            file.parent.mkdir(exist_ok=True)
            file.write_text(secrets.token_hex(32) + "\n")
        self._running: dict[str, tuple[Container, Process]] = {}

    def up(self) -> None:
        """With --wait."""
        unforward_all()
        for name, service in self.services.items():
            if name not in self._running:
                self._start(name, service)
            for port in service.get("ports", []):
                interface = self._running[name][0].interface
                forward(port["host_ip"], int(port["published"]), interface, port["target"])
        self._network.publish(
            {name: it.interface.address for name, (it, _) in self._running.items()}
        )
        check = ["/bin/sh", "-c", self.services["router"]["healthcheck"]["test"][1]]
        router, _ = self._running["router"]
        wait_until(lambda: router.execute(*check).returncode == 0, "the health check", pause=0.5)

    def down(self, *names: str) -> None:
        for name in names:
            container, process = self._running.pop(name)
            require(process.stop(60) == 0, f"{name} did not stop cleanly")
            self._network.detach(container.interface)

    def _start(self, name: str, service: Any) -> None:
        container = Container(
            self._binary,
            self._network,
            self._network.attach(name),
            service["environment"],
            volumes={it["target"]: directory(it["source"]) for it in service.get("volumes", [])},
            read_only={it["target"]: self.secrets[it["source"]] for it in service["secrets"]},
        )
        command = [*(service.get("entrypoint") or ENTRYPOINT), *service["command"]]
        self._running[name] = container, container.start(command, self._logs / f"{name}.log")


def check_compose(compose: Compose) -> None:
    def call(command: str) -> list[bytes]:
        port = int(compose.services["router"]["ports"][0]["published"])
        with closing(Connection(port)) as router:
            router.call("AUTH", compose.secrets["password"].read_bytes().strip())
            return [item.text for item in router.call(command).items]

    def has_data() -> bool:
        with suppress(ReplyError):
            return call("MGET a b c") == [b"1", b"2", b"3"]
        return False

    with step("The Compose file's services form a cluster"):
        compose.up()
        call("MSET a 1 b 2 c 3")
    with step("They keep their data over `down` and `up`, at other addresses"):
        compose.down(*compose.services)
        compose.up()
        wait_until(has_data, "the data", pause=0.5)
    with step("A node and a coordinator return with empty volumes"):
        for name in ("node-1", "coordinator-1"):
            compose.down(name)
            directory(name).rename(SCRATCH / f"{name}.lost")
            compose.up()
        wait_until(has_data, "the data", pause=0.5)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logs = begin("containers")
    binary, network = Path(sys.argv[1]).resolve(), Network()
    check_image(Image(binary, network, logs))
    check_compose(Compose(binary, network, logs))


if __name__ == "__main__":
    main()
