"""The life of one pod: its volumes, environment, probes, restarts and end."""

import base64
import http.client
import itertools
import random
import re
import ssl
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..container import ENTRYPOINT, Container, Process
from ..network import Interface, Network
from ..session import SCRATCH
from .api import CORE, Api, Mirror, Object, now

TICK_SECONDS = 0.1
# A kubelet takes up to about a minute, and a different time for each pod.
MOST_SECRET_DELAY_SECONDS = 2
# A kubelet's pause before a restart grows from 10 s to 5 minutes.
LONGEST_BACKOFF_SECONDS = 4
UNVERIFIED = ssl.create_default_context()
UNVERIFIED.check_hostname, UNVERIFIED.verify_mode = False, ssl.CERT_NONE


@dataclass
class Surroundings:
    binary: Path
    logs: Path
    network: Network
    api: Api
    pods: Mirror
    secrets: Mirror
    config_maps: Mirror
    claims: Mirror


class SecretVolume:
    """Updated as the kubelet does it, by swapping the symbolic link `..data`."""

    def __init__(self, path: Path, source: Object, secrets: Mirror) -> None:
        self.path, self._source, self._secrets = path, source, secrets
        self._written: Object | None = None
        self._serials = itertools.count()
        path.mkdir(parents=True)

    def _wanted(self) -> Object | None:
        return self._secrets.objects.get(self._source["secretName"], {}).get("data")

    def is_current(self) -> bool:
        return self._written is not None and self._written == self._wanted()

    def update(self) -> None:
        if (data := self._wanted()) is None or data == self._written:
            return
        items = self._source.get("items") or [{"key": key, "path": key} for key in data]
        version = self.path / f"..version-{next(self._serials)}"
        version.mkdir()
        for item in items:
            (version / item["path"]).write_bytes(base64.b64decode(data[item["key"]]))
            (version / item["path"]).chmod(self._source["defaultMode"])
        (self.path / "..data_tmp").symlink_to(version.name)
        (self.path / "..data_tmp").replace(self.path / "..data")
        for item in items if self._written is None else []:
            (self.path / item["path"]).symlink_to(f"..data/{item['path']}")
        self._written = data


class Probe:
    def __init__(self, container: Object, kind: str, address: str) -> None:
        self._spec, self._ports = container.get(kind), container.get("ports", [])
        self._address, self._due, self._failures = address, 0.0, 0
        self.has_passed = self._spec is None

    def has_failed(self) -> bool:
        return self._spec is not None and self._failures >= self._spec["failureThreshold"]

    def tick(self) -> None:
        if self._spec is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._spec["periodSeconds"]
        passes = self._ask(self._spec["httpGet"], self._spec["timeoutSeconds"])
        self._failures = 0 if passes else self._failures + 1
        self.has_passed = passes or (self.has_passed and not self.has_failed())

    def _ask(self, request: Object, timeout: float) -> bool:
        [port] = [it["containerPort"] for it in self._ports if it["name"] == request["port"]]
        connection = (
            http.client.HTTPSConnection(self._address, port, timeout=timeout, context=UNVERIFIED)
            if request["scheme"] == "HTTPS"
            else http.client.HTTPConnection(self._address, port, timeout=timeout)
        )
        try:
            connection.request("GET", request["path"])
            return 200 <= connection.getresponse().status < 400
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()


class Pod(threading.Thread):
    def __init__(self, manifest: Object, around: Surroundings) -> None:
        super().__init__(name=manifest["metadata"]["name"], daemon=True)
        self.manifest, self._around = manifest, around
        self.uid: str = manifest["metadata"]["uid"]
        self.role: str = manifest["metadata"]["labels"]["app.kubernetes.io/component"]
        self.container: Container | None = None
        self.log = around.logs / f"{self.name}.log"
        self.is_ready = False
        # What went wrong without anyone's asking for it.
        self.mishaps: list[str] = []
        # Clear this to stand for a host that has lost its power.
        self.has_power = threading.Event()
        self.has_power.set()
        self._spec = manifest["spec"]
        [self._container_spec] = self._spec["containers"]
        self._secrets = {
            it["name"]: SecretVolume(SCRATCH / self.uid / it["name"], it["secret"], around.secrets)
            for it in self._spec["volumes"]
            if "secret" in it
        }
        self._restarts = 0

    def _has_current_secrets(self) -> bool:
        return all(volume.is_current() for volume in self._secrets.values())

    def run(self) -> None:
        status = None
        while not self._is_deleted() and not (status == 0 and self._is_job()):
            if self.has_power.wait(TICK_SECONDS):
                interface = self._around.network.attach(self.name)
                status = self._run_on(interface)
                self._around.network.detach(interface)
                self.container = None
        self._report("Succeeded" if status == 0 else "Failed")
        while not self._is_deleted():
            time.sleep(TICK_SECONDS)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
        self._around.api.change("DELETE", f"{CORE}/pods/{self.name}", options)

    def _run_on(self, interface: Interface) -> int | None:
        """Keeps the container running at one address, and returns its last exit status."""
        status = None
        while self.has_power.is_set() and not self._is_deleted():
            if (container := self._prepare(interface)) is None:
                time.sleep(TICK_SECONDS)
                continue
            spec, log = self._container_spec, self.log
            command = [*spec.get("command", ENTRYPOINT), *spec["args"]]
            with log.open("a") as file:
                print(f"--- {now()} starting at {interface.address}", file=file)
            self.container = container
            process = container.start([expand(it, container.environment) for it in command], log)
            status = self._supervise(process, interface.address)
            self.is_ready = False
            self._report("Running")
            if status == 0 and self._is_job():
                break
            self._restarts += 1
            if self.has_power.is_set() and not self._is_deleted():
                time.sleep(min(2 ** (self._restarts - 1), LONGEST_BACKOFF_SECONDS))
        return status

    def _supervise(self, process: Process, address: str) -> int:
        readiness = Probe(self._container_spec, "readinessProbe", address)
        liveness = Probe(self._container_spec, "livenessProbe", address)
        self._report("Running")
        next_update = 0.0
        while (status := process.status()) is None:
            if not self.has_power.is_set():
                return process.kill()
            if self._is_deleted():
                return self._terminate(process)
            if liveness.has_failed():
                self.mishaps.append("failed its liveness probe")
                return self._terminate(process)
            if time.monotonic() > next_update:
                next_update = time.monotonic() + random.uniform(0, MOST_SECRET_DELAY_SECONDS)
                for volume in self._secrets.values():
                    volume.update()
            readiness.tick()
            liveness.tick()
            if readiness.has_passed != self.is_ready:
                self.is_ready = readiness.has_passed
                self._report("Running")
            time.sleep(TICK_SECONDS)
        if not self._is_job():
            self.mishaps.append(f"exited by itself with status {status}")
        return status

    def _terminate(self, process: Process) -> int:
        hook = self._container_spec.get("lifecycle", {}).get("preStop")
        delay = hook["sleep"]["seconds"] if hook else 0
        time.sleep(delay)
        usual = self._spec["terminationGracePeriodSeconds"]
        grace = self._metadata().get("deletionGracePeriodSeconds", usual)
        status = process.stop(grace - delay)
        if status != 0 and grace == usual and not self._is_job():
            self.mishaps.append(f"stopped with status {status}")
        return status

    def _prepare(self, interface: Interface) -> Container | None:
        """`None` while something that it needs does not exist."""
        around, mounts = self._around, self._container_spec["volumeMounts"]
        paths = {name: volume.path for name, volume in self._secrets.items()}
        for volume in self._secrets.values():
            volume.update()
        for source in self._spec["volumes"]:
            name = source.get("persistentVolumeClaim", {}).get("claimName")
            if claim := around.claims.objects.get(name):
                paths[source["name"]] = volume_of(claim)
        maps = [it["configMapRef"]["name"] for it in self._container_spec.get("envFrom", [])]
        if not (
            self._has_current_secrets()
            and all(it["name"] in paths for it in mounts)
            and all(it in around.config_maps.objects for it in maps)
        ):
            return None
        environment: dict[str, str] = {}
        for name in maps:
            environment |= around.config_maps.objects[name]["data"]
        for variable in self._container_spec["env"]:
            environment[variable["name"]] = (
                self._field(variable["valueFrom"]["fieldRef"]["fieldPath"])
                if "valueFrom" in variable
                else expand(variable.get("value", ""), environment)
            )
        return Container(
            around.binary,
            around.network,
            interface,
            environment,
            volumes={it["mountPath"]: paths[it["name"]] for it in mounts if not it.get("readOnly")},
            read_only={it["mountPath"]: paths[it["name"]] for it in mounts if it.get("readOnly")},
            user="{runAsUser}:{runAsGroup}".format(**self._spec["securityContext"]),
        )

    def _field(self, path: str) -> str:
        if label := re.fullmatch(r"metadata\.labels\['(.*)'\]", path):
            return str(self.manifest["metadata"]["labels"].get(label[1], ""))
        part, name = path.split(".")
        return str(self.manifest[part][name])

    def _is_job(self) -> bool:
        return bool(self._spec["restartPolicy"] == "OnFailure")

    def _metadata(self) -> Object:
        return dict(self._around.pods.objects.get(self.name, {}).get("metadata", {}))

    def _is_deleted(self) -> bool:
        metadata = self._metadata()
        return metadata.get("uid") != self.uid or "deletionTimestamp" in metadata

    def _report(self, phase: str) -> None:
        ready = {"type": "Ready", "status": str(self.is_ready), "lastTransitionTime": now()}
        status: Object = {"phase": phase, "conditions": [ready]}
        if container := self.container:
            address = container.interface.address
            status |= {"podIP": address, "podIPs": [{"ip": address}]}
        change = {"metadata": {"uid": self.uid}, "status": status}
        self._around.api.change("PATCH", f"{CORE}/pods/{self.name}/status", change)


def volume_of(claim: Object) -> Path:
    return SCRATCH / f"volume-{claim['metadata']['uid']}"


def expand(text: str, environment: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        return "$" if match[0] == "$$" else environment.get(match[1], match[0])

    return re.sub(r"\$\$|\$\((\w+)\)", value, text)
