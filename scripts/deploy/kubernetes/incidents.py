"""For each runbook, a way to break the cluster so that it is needed."""

import errno
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from ...harness.servers import wait_until
from ..session import SCRATCH, require, run
from .disruptions import ZONE, address_of, cut_power, lose_volume, member
from .hosts import VOLUME_BYTES
from .pod import Pod
from .release import CERTIFIED_NAMES, NAME, TLS_SECRET, Release

# What an operator would read from `slotwise status` and put into the runbook's variables.
Variables = dict[str, str]
BACKUP_POD = f"{NAME}-coordinator-0"
# The first shard has these slots, and none of the keys that are checked is in them.
EMPTY_SLOTS = (0, 9)


@dataclass
class Incident:
    runbook: str
    cause: Callable[[Release], Variables]
    alert: str
    # The doctor's code for it, if it has one.
    finding: str | None
    fails_check: bool = True


def names(pods: list[Pod]) -> str:
    return " ".join(pod.name for pod in pods)


def first_shard(release: Release) -> tuple[str, list[Pod]]:
    shard = release.ask("status")["shards"][0]
    return str(shard["id"]), [release.pod_at(node["address"]) for node in shard["nodes"]]


def stop_shard(release: Release) -> Variables:
    _, pods = first_shard(release)
    cut_power(pods)
    return {"PODS": names(pods)}


def stop_replica(release: Release) -> Variables:
    cut_power([pod := member(release, "in sync")])
    return {"POD": pod.name}


def stop_primary(release: Release) -> Variables:
    cut_power([pod := member(release, "serving")])
    return {"POD": pod.name}


def stop_coordinator(release: Release) -> Variables:
    cut_power([pod := member(release, "leading")])
    return {"POD": pod.name}


def stop_majority(release: Release) -> Variables:
    cut_power(pods := release.hosts.pods("coordinator")[:2])
    return {"PODS": names(pods)}


def limit_memory(share: float) -> Callable[[Release], Variables]:
    """So that the first shard's primary uses this share of `maxmemory`."""

    def cause(release: Release) -> Variables:
        with closing(release.connect(address_of(member(release, "serving")))) as primary:
            primary.call("SET {06S}ballast", bytes(3 << 20))
            memory = primary.info("memory")
        used = int(memory["used_memory"]) - int(memory["mem_not_counted_for_evict"])
        release.ask(f"config set maxmemory {int(used / share)}")
        return {"SIZE": "768mb"}

    return cause


def run_endless_script(release: Release) -> Variables:
    pod = member(release, "serving")
    with closing(release.connect(address_of(pod))) as primary:
        primary.send([[b"EVAL", b"while true do end", b"0"]])
    return {"POD": pod.name}


def fill_disk(release: Release) -> Variables:
    shard, (pod, _) = first_shard(release)
    assert pod.container
    try:
        (pod.container.volumes["/data"] / "filler").write_bytes(bytes(VOLUME_BYTES))
    except OSError as error:
        require(error.errno == errno.ENOSPC, str(error))
    with closing(release.connect(address_of(pod))) as primary:
        write = [b"SET", b"{06S}ballast", bytes(1 << 16)]
        wait_until(lambda: primary.pipeline([write])[0].text.startswith(b"MISCONF"), "MISCONF", 0.1)
    return {"SHARD": shard, "POD": pod.name}


def drop_slots(release: Release) -> Variables:
    pod, (first, last) = member(release, "serving"), EMPTY_SLOTS
    with closing(release.connect(address_of(pod))) as primary:
        primary.call("UNLINK {06S}ballast")
        primary.call(f"CLUSTER DELSLOTSRANGE {first} {last}")
    return {"POD": pod.name, "FIRST": str(first), "LAST": str(last)}


def ask_for_too_much(release: Release) -> Variables:
    release.ask("scale --shards 4 --replicas 1")
    return {"SHARDS": "3", "REPLICAS": "1"}


def shorten_certificate(release: Release) -> Variables:
    short = release.authority.issue(CERTIFIED_NAMES, days=5)
    run("kubectl", "patch", "secret", TLS_SECRET, "--patch", json.dumps({"stringData": short}))
    for name, text in release.authority.issue(CERTIFIED_NAMES).items():
        (SCRATCH / name).write_text(text)
    return {"SECRET": TLS_SECRET}


def spoil_scrape_password(_: Release) -> Variables:
    run("kubectl", "patch", "secret", NAME, "--patch", '{"stringData": {"password": "outdated"}}')
    return {}


def lose_shard(release: Release) -> Variables:
    container = release.pod_at(f"{BACKUP_POD}.").container
    assert container
    done = container.execute("slotwise", "backup", "/data/backup")
    require(done.returncode == 0, done.stderr)
    shard, pods = first_shard(release)
    slots = release.ask("status")["shards"][0]["slots"]
    cut_power(pods)
    return {
        "SHARD": shard,
        "PODS": names(pods),
        "POD": BACKUP_POD,
        "BACKUP": "/data/backup",
        "SLOTS": ",".join(f"{first}-{last}" for first, last in slots),
    }


def lose_zone(release: Release) -> Variables:
    def zone_of(pod: Pod) -> str:
        return str(pod.manifest["metadata"]["labels"][ZONE])

    zone = zone_of(member(release, "serving"))
    cut_power(pods := [pod for pod in release.servers() if zone_of(pod) == zone])
    return {"ZONE": zone, "PODS": names([pod for pod in pods if pod.role != "router"])}


def lose_coordinators(count: int) -> Callable[[Release], Variables]:
    def cause(release: Release) -> Variables:
        status = release.ask("status")
        cut_power(pods := release.hosts.pods("coordinator")[:count])
        for pod in pods:
            lose_volume(pod)
        return {
            "NODE": status["shards"][0]["nodes"][0]["address"],
            "COORDINATOR": status["coordinators"][0]["address"],
        }

    return cause


INCIDENTS = [
    Incident("SlotwiseShardDown", stop_shard, "ShardDown", "shard-down"),
    Incident("NOREPLICAS", stop_replica, "WritesRefused", "writes-refused"),
    Incident("OOM", limit_memory(1.2), "WritesRefused", "writes-refused"),
    Incident("MISCONF", fill_disk, "WritesRefused", "writes-refused"),
    Incident("BUSY", run_endless_script, "WritesRefused", "writes-refused"),
    Incident("SlotwiseUnownedSlots", drop_slots, "UnownedSlots", "unowned-slots"),
    Incident("SlotwiseNoLeader", stop_majority, "NoLeader", "no-leader"),
    Incident("SlotwiseNoReplicaInSync", stop_replica, "NoReplicaInSync", "no-replica-in-sync"),
    Incident("SlotwiseNodeDown", stop_primary, "NodeDown", "unreachable"),
    Incident("SlotwiseCoordinatorDown", stop_coordinator, "CoordinatorDown", "unreachable"),
    Incident("SlotwiseShapeUnmet", ask_for_too_much, "ShapeUnmet", "shape-unmet"),
    Incident("SlotwiseMemoryNearLimit", limit_memory(0.95), "MemoryNearLimit", "headroom", False),
    Incident(
        "SlotwiseCertificateExpiring", shorten_certificate, "CertificateExpiring", None, False
    ),
    Incident("SlotwiseMetricsAbsent", spoil_scrape_password, "MetricsAbsent", None, False),
    Incident("A lost node", stop_primary, "NodeDown", "unreachable"),
    Incident("A lost shard", lose_shard, "ShardDown", "shard-down"),
    Incident("Lost coordinators", lose_coordinators(2), "NoLeader", "no-leader"),
    Incident("Lost coordinators", lose_coordinators(3), "NoLeader", "no-leader"),
    Incident("A lost zone", lose_zone, "NodeDown", "unreachable"),
]
