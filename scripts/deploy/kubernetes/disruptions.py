"""What happens to pods, and what an operator changes through Helm."""

import json
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from ...harness.servers import wait_until
from ..session import note, require, run
from .api import CORE
from .pod import Pod
from .release import NAME, PATIENCE_SECONDS, Release

ZONE = "topology.kubernetes.io/zone"


def check_placement(release: Release) -> None:
    def place(pod: Pod) -> str:
        return str(pod.manifest["metadata"]["labels"].get(ZONE, pod.manifest["spec"]["nodeName"]))

    for role in ("node", "coordinator", "router"):
        hosts = Counter(pod.manifest["spec"]["nodeName"] for pod in release.hosts.pods(role))
        require(max(hosts.values()) == 1, f"two {role} pods share a host: {hosts}")
    for shard in release.ask("status")["shards"]:
        places = [place(release.pod_at(node["address"])) for node in shard["nodes"]]
        note(f"shard {shard['id']} is in {' and '.join(places)}")
        require(len(set(places)) == len(places), "its members are not apart")


def check_setting(release: Release, name: str, expected: str) -> None:
    def values() -> set[str]:
        found = set()
        for pod in release.hosts.pods("node"):
            with closing(release.connect(address_of(pod))) as node:
                found.add(node.call(f"CONFIG GET {name}").items[1].text.decode())
        return found

    wait_until(lambda: values() == {expected}, f"{name} to be {expected} on every node", pause=0.2)


def address_of(pod: Pod) -> str:
    assert pod.container, f"{pod.name} is not running"
    return pod.container.interface.address


def member(release: Release, state: str) -> Pod:
    """The first node or coordinator that `status` shows in this state."""
    status = release.ask("status")
    members = status["shards"][0]["nodes"] + status["coordinators"]
    return release.pod_at(next(it["address"] for it in members if it["state"] == state))


def cut_power(pods: Sequence[Pod]) -> None:
    for pod in pods:
        pod.has_power.clear()
    wait_until(lambda: not any(pod.container for pod in pods), "the pods to die", pause=0.05)


def await_end(pods: Sequence[Pod]) -> None:
    wait_until(
        lambda: not any(pod.is_alive() for pod in pods), "the pods to end", 0.1, PATIENCE_SECONDS
    )


def lose_volume(pod: Pod) -> None:
    cut_power([pod])
    run("kubectl", "delete", "--wait=false", f"pvc/data-{pod.name}", f"pod/{pod.name}")
    await_end([pod])


def crash_all(release: Release) -> None:
    pods = release.servers()
    before = set(map(address_of, pods))
    cut_power(pods)
    for pod in pods:
        pod.has_power.set()
    wait_until(lambda: all(pod.container for pod in pods), "the pods to start", pause=0.1)
    swapped = sum(address_of(pod) in before for pod in pods)
    note(f"{swapped} of {len(pods)} pods have another's old address")
    require(swapped, "no addresses were swapped")


def delete_all(release: Release) -> None:
    pods = release.servers()
    run("kubectl", "delete", "pods", "--all", "--wait=false")
    await_end(pods)


def scale(release: Release, **shape: int) -> None:
    kept = release.hosts.pods("coordinator", "router") + release.hosts.pods("node")[:6]
    password = release.secret(NAME, "password")
    release.apply(**shape)
    release.await_health()

    def is_even() -> bool:
        ranges = [shard["slots"] for shard in release.ask("status")["shards"]]
        counts = [sum(last - first + 1 for first, last in slots) for slots in ranges]
        return bool(max(counts) - min(counts) <= 1)

    wait_until(is_even, "an even share of the slots", 0.5, PATIENCE_SECONDS)
    require(all(pod.is_alive() for pod in kept), "scaling restarted a pod")
    require(release.secret(NAME, "password") == password, "the upgrade changed the password")


def reinstall(release: Release) -> None:
    pods, password = release.servers(), release.secret(NAME, "password")
    run("helm", "uninstall", NAME)
    await_end(pods)
    release.apply()
    require(release.secret(NAME, "password") == password, "the new release has another password")


def roll(release: Release) -> None:
    """Changes the template of every role, and watches that one pod of each is away at most."""
    old = release.servers()
    counts = Counter(pod.role for pod in old)
    change = {"podAnnotations": {"replaces": old[0].uid}}
    release.apply(nodes=change, coordinators=change, router=change)

    def is_done() -> bool:
        ready = Counter(pod.role for pod in release.servers() if pod.is_ready)
        require(all(it <= 1 for it in (counts - ready).values()), f"only {ready} are ready")
        return not any(pod.is_alive() for pod in old)

    wait_until(is_done, "the rolling update", 0.1, PATIENCE_SECONDS)


def evict_two(release: Release) -> None:
    """As `kubectl drain` does, for both members of a shard. The budget must hold one back."""

    def evict(pod: Pod) -> subprocess.CompletedProcess[str]:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        words = ["kubectl", "create", f"--raw={CORE}/pods/{pod.name}/eviction", "--filename=-"]
        return subprocess.run(words, input=json.dumps(eviction), capture_output=True, text=True)

    primary, replica = member(release, "serving"), member(release, "in sync")
    wait_until(lambda: evict(primary).returncode == 0, "the first eviction", pause=0.5)
    require("disruption budget" in evict(replica).stderr, "both members could be evicted at once")
    wait_until(lambda: evict(replica).returncode == 0, "the second eviction", pause=0.5)
    await_end([primary, replica])


def change_settings(release: Release) -> None:
    pods = release.servers()
    release.apply(settings={"maxmemory": 500_000_000, "maxmemory-policy": "volatile-lru"})
    check_setting(release, "maxmemory", "500000000")
    check_setting(release, "maxmemory-policy", "volatile-lru")
    release.apply(settings={})
    check_setting(release, "maxmemory-policy", "noeviction")
    require(all(pod.is_alive() for pod in pods), "a setting restarted a pod")


def drain(release: Release) -> None:
    def primaries() -> list[Pod]:
        shards = release.ask("status")["shards"]
        return [release.pod_at(shard["nodes"][0]["address"]) for shard in shards]

    before = primaries()
    host = before[0].manifest["spec"]["nodeName"]
    release.ask(f"drain --host {host}")
    require(before[0] not in primaries(), f"{host} still has a primary")
    release.ask(f"drain --host {host} --undo")
    require(primaries() == before, "the primaries are not back")
