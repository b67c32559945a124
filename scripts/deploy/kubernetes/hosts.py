"""Stands in for all that Kubernetes runs on its hosts: kubelets, storage and DNS."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ..network import Network
from ..session import run
from .api import CORE, NAMESPACE, Api, Mirror, Object
from .pod import TICK_SECONDS, Pod, Surroundings, volume_of

ZONES = ("a", "b", "c")
HOSTS_PER_ZONE = 2
VOLUME_BYTES = 64 << 20
DOMAIN = f"{NAMESPACE}.svc.cluster.local"
# So long, a new pod's name does not resolve, or still leads to its old address.
DNS_DELAY_SECONDS = 3


class Hosts:
    def __init__(self, binary: Path, logs: Path, api: Api, with_zones: bool) -> None:
        kinds = ("pods", "secrets", "configmaps", "persistentvolumeclaims")
        mirrors = [Mirror(api, f"{CORE}/{kind}") for kind in kinds]
        self._around = Surroundings(binary, logs, Network(), api, *mirrors)
        slices = f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"
        self._slices = Mirror(api, slices)
        self.logs, self.secrets = logs, self._around.secrets
        self._pods: dict[str, Pod] = {}
        self._provisioned: set[str] = set()
        self._delayed_names: deque[tuple[float, dict[str, str]]] = deque()
        for zone in ZONES:
            for number in range(HOSTS_PER_ZONE):
                api.change("POST", "/api/v1/nodes", host(f"host-{zone}{number}", with_zones, zone))
        threading.Thread(target=self._serve, daemon=True).start()

    def pods(self, *roles: str) -> list[Pod]:
        """Those that exist now, in the order of their names."""
        living = [pod for pod in list(self._pods.values()) if pod.is_alive() and pod.role in roles]
        return sorted(living, key=lambda pod: pod.name)

    def mishaps(self) -> list[str]:
        return [f"{pod.name} {it}" for pod in list(self._pods.values()) for it in pod.mishaps]

    def endpoints_of(self, service: str) -> list[tuple[str, int]]:
        """Where the Service would send a new connection."""
        return [
            (endpoint["addresses"][0], part["ports"][0]["port"])
            for part, endpoint in self._ready_endpoints()
            if service_of(part) == service
        ]

    def _ready_endpoints(self) -> Iterator[tuple[Object, Object]]:
        for part in self._slices.objects.values():
            for endpoint in part.get("endpoints") or []:
                if endpoint["conditions"]["ready"]:
                    yield part, endpoint

    def _serve(self) -> None:
        while True:
            for manifest in self._around.pods.objects.values():
                if "nodeName" in manifest["spec"] and manifest["metadata"]["uid"] not in self._pods:
                    pod = Pod(manifest, self._around)
                    pod.start()
                    self._pods[pod.uid] = pod
            for claim in self._around.claims.objects.values():
                if claim["metadata"]["uid"] not in self._provisioned:
                    self._provisioned.add(claim["metadata"]["uid"])
                    self._around.api.change("POST", "/api/v1/persistentvolumes", volume(claim))
            self._publish_names()
            time.sleep(TICK_SECONDS)

    def _publish_names(self) -> None:
        names = {
            f"{endpoint['hostname']}.{service_of(part)}.{DOMAIN}": endpoint["addresses"][0]
            for part, endpoint in self._ready_endpoints()
            if "hostname" in endpoint
        }
        self._delayed_names.append((time.monotonic() + DNS_DELAY_SECONDS, names))
        while self._delayed_names[0][0] < time.monotonic():
            self._around.network.publish(self._delayed_names.popleft()[1])


def service_of(endpoint_slice: Object) -> str:
    return str(endpoint_slice["metadata"]["labels"]["kubernetes.io/service-name"])


def host(name: str, has_zone: bool, zone: str) -> Object:
    labels = {"kubernetes.io/hostname": name}
    if has_zone:
        labels["topology.kubernetes.io/zone"] = zone
    room = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    return {"metadata": {"name": name, "labels": labels}, "status": {"allocatable": room}}


def volume(claim: Object) -> Object:
    path = volume_of(claim)
    path.mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={VOLUME_BYTES}", "tmpfs", path)
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "claimRef": {key: claim["metadata"][key] for key in ("name", "namespace", "uid")},
        "hostPath": {"path": str(path)},
    }
    return {"metadata": {"name": path.name}, "spec": spec}
