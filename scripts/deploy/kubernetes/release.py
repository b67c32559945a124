"""The chart as Helm installs it, and what an operator or an application sees of it."""

import base64
import json
import random
import socket
import ssl
import subprocess
from typing import Any

from ...harness.resp import TIMEOUT_SECONDS, Connection
from ...harness.servers import wait_until
from ..certificates import Authority
from ..container import Container
from ..session import CHART, Failure, require, run
from .api import Object
from .hosts import DOMAIN, Hosts
from .pod import Pod

NAME = "slotwise"
TLS_SECRET = "slotwise-tls"
CERTIFIED_NAMES = [f"DNS:{it}.{DOMAIN}" for it in (NAME, f"*.{NAME}-node", f"*.{NAME}-coordinator")]
PORTS = {"node": 6379, "router": 7100}
COORDINATORS, ROUTERS = 3, 2
PATIENCE_SECONDS = 240


class Release:
    def __init__(self, hosts: Hosts, has_tls: bool) -> None:
        self.hosts, self.has_tls, self.authority = hosts, has_tls, Authority()
        self.values: Object = {"image": {"repository": "slotwise"}, "shards": 3, "replicas": 1}
        if has_tls:
            files = self.authority.issue(CERTIFIED_NAMES)
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": TLS_SECRET}}
            run(
                "kubectl", "create", "--filename=-", text=json.dumps(secret | {"stringData": files})
            )
            self.values["tls"] = {"existingSecret": TLS_SECRET}

    def apply(self, **changes: Any) -> None:
        """Installs or upgrades it, and returns when Helm does, which is after the hooks.

        A value of `None` goes back to the chart's default.
        """
        self.values = {name: it for name, it in (self.values | changes).items() if it is not None}
        options = ["--install", "--values=-", f"--timeout={PATIENCE_SECONDS}s"]
        run("helm", "upgrade", NAME, CHART, *options, text=json.dumps(self.values))

    def operate(self, command: str) -> subprocess.CompletedProcess[str]:
        """Runs `slotwise` in a router's pod."""
        return self.router().execute("slotwise", *command.split())

    def router(self) -> Container:
        wait_until(lambda: any(pod.container for pod in self.hosts.pods("router")), "a router")
        return next(pod.container for pod in self.hosts.pods("router") if pod.container)

    def ask(self, command: str) -> Any:
        done = self.operate(f"{command} --json")
        require(done.returncode == 0, f"slotwise {command}: {done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def await_health(self) -> None:
        """Until every pod is ready, and every shard has its slots and all its replicas in sync."""
        try:
            wait_until(self._is_healthy, "a healthy cluster", 0.5, PATIENCE_SECONDS)
        except TimeoutError as error:
            done = self.operate("status --check")
            pods = run("kubectl", "get", "pods,pvc")
            unready = [pod.name for pod in self.servers() if not pod.is_ready]
            raise Failure(f"{done.stdout}{done.stderr}{pods}Not ready: {unready}") from error
        require(not self.hosts.mishaps(), "\n".join(self.hosts.mishaps()))

    def servers(self) -> list[Pod]:
        return self.hosts.pods("coordinator", "node", "router")

    def _is_healthy(self) -> bool:
        shards, replicas = self.values["shards"], self.values["replicas"]
        expected = shards * (replicas + 1) + COORDINATORS + ROUTERS
        if [pod.is_ready for pod in self.servers()] != [True] * expected:
            return False
        if (done := self.operate("status --check --json")).returncode != 0:
            return False
        status = json.loads(done.stdout)
        states = [[it["state"] for it in one["nodes"]] for one in status["shards"] if one["slots"]]
        group = sorted(it["state"] for it in status["coordinators"])
        return bool(
            states == [["serving"] + ["in sync"] * replicas] * shards
            and len(status["shards"]) == shards
            and group == ["following"] * (COORDINATORS - 1) + ["leading"]
        )

    def pod_at(self, address: str) -> Pod:
        """Takes a member's address as `status` shows it."""
        return next(pod for pod in self.servers() if address.startswith(f"{pod.name}."))

    def secret(self, name: str, key: str) -> str:
        return base64.b64decode(self.hosts.secrets.objects[name]["data"][key]).decode()

    def connect(self, address: str = "", timeout: float = TIMEOUT_SECONDS) -> Connection:
        """To a node, or else through the Service, with what the Secrets hold at this moment."""
        if not (
            choices := [(address, PORTS["node"])] if address else self.hosts.endpoints_of(NAME)
        ):
            raise ConnectionRefusedError("the Service has no ready router")
        host, port = random.choice(choices)
        connection = Connection(port, host, self.wrap, timeout)
        connection.call("AUTH", self.secret(NAME, "password").encode())
        return connection

    def wrap(self, plain: socket.socket) -> socket.socket:
        if not self.has_tls:
            return plain
        context = ssl.create_default_context(cadata=self.secret(TLS_SECRET, "ca.crt"))
        return context.wrap_socket(plain, server_hostname=f"{NAME}.{DOMAIN}")
