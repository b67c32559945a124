"""Replaces the password, the cluster secret and the certificates by editing their Secrets."""

import json
import secrets
import socket
import ssl
from contextlib import closing

from ...harness.resp import Connection
from ...harness.servers import wait_until
from ..certificates import Authority
from ..session import require, run
from .disruptions import address_of
from .release import CERTIFIED_NAMES, NAME, PORTS, TLS_SECRET, Release


def edit(release: Release, name: str, data: dict[str, str]) -> None:
    """Returns when every process has logged that it has taken the change."""

    def reloads() -> list[int]:
        return [pod.log.read_text().count("reloaded the") for pod in release.servers()]

    before = reloads()
    run("kubectl", "patch", "secret", name, "--patch", json.dumps({"stringData": data}))
    wait_until(lambda: all(map(int.__gt__, reloads(), before)), "every pod to reload", pause=0.2)


def require_refusal(release: Release, roles: list[str], *login: str) -> None:
    for pod in release.hosts.pods(*roles):
        with closing(Connection(PORTS[pod.role], address_of(pod), release.wrap)) as connection:
            [reply] = connection.pipeline([[b"AUTH", *map(str.encode, login)]])
        require(reply.text.startswith(b"WRONGPASS"), f"{pod.name} answers the old one with {reply}")


def rotate_password(release: Release) -> None:
    old, new = release.secret(NAME, "password"), secrets.token_hex(16)
    edit(release, NAME, {"accepted-passwords": f"{old}\n{new}"})
    edit(release, NAME, {"accepted-passwords": f"{new}\n{old}", "password": new})
    edit(release, NAME, {"accepted-passwords": new})
    require_refusal(release, ["node", "router"], old)


def rotate_secret(release: Release) -> None:
    old, new = release.secret(NAME, "cluster-secret"), secrets.token_hex(32)
    for lines in (f"{old}\n{new}", f"{new}\n{old}", new):
        edit(release, NAME, {"cluster-secret": lines})
    require_refusal(release, ["node"], "internal connection", old)


def rotate_certificates(release: Release) -> None:
    """The authority changes too, which is the harder case."""
    old, new = release.secret(TLS_SECRET, "ca.crt"), Authority().issue(CERTIFIED_NAMES)
    both = {"ca.crt": old + new["ca.crt"]}
    for files in (both, new | both, new):
        edit(release, TLS_SECRET, files)
    for pod in release.servers():
        for port in pod.manifest["spec"]["containers"][0]["ports"]:
            address = (address_of(pod), port["containerPort"])
            with release.wrap(socket.create_connection(address)) as secured:
                assert isinstance(secured, ssl.SSLSocket)
                is_new = secured.getpeercert(True) == ssl.PEM_cert_to_DER_cert(new["tls.crt"])
            require(is_new, f"{pod.name} shows another certificate on its {port['name']} port")


def rotate_all(release: Release) -> None:
    pods = release.servers()
    rotate_password(release)
    rotate_secret(release)
    if release.has_tls:
        rotate_certificates(release)
    # These make the routers and replicas open new connections.
    for shard in release.ask("status")["shards"]:
        release.ask(f"failover --shard {shard['id']}")
    password = release.secret(NAME, "password")
    release.apply()
    require(release.secret(NAME, "password") == password, "an upgrade undid the rotation")
    require(all(pod.is_alive() for pod in pods), "a pod was restarted")
