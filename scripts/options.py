"""Records which options and values running peers accept, for tests/node/options.rs.

python3 -m scripts.options redis-server valkey-server > tests/fixtures/peer-options.txt
"""

import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redis

# Accepted in files, but unknown to CONFIG GET.
DEPRECATED = [
    "dynamic-hz",
    "events-per-io-thread",
    "io-threads-do-reads",
    "list-max-ziplist-entries",
    "list-max-ziplist-value",
    "lua-replicate-commands",
]
# Another value would shut the test out, or depends on the machine.
KEPT = re.compile(
    r"bind.*|dir|maxclients|maxmemory-clients|port|requirepass|unixsocket|rdma-.*"
    r"|tls-(port|cluster|replication|.*-file|.*-dir|protocols|ciphers.*)"
    r"|watchdog-period|oom-score-adj|loadmodule"
)
CANDIDATES = ["", "1", "1mb", "10%", "name", "10.0.0.1", "::1", "KEAocaSTIV", "60 1", "save now"]
# Options that Slotwise checks more strictly, since it puts them into replies or handshakes.
HOSTS = re.compile(r"(cluster|replica|slave)-announce-(ip|client-ipv.)")


@contextlib.contextmanager
def running(program: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as directory:
        socket = Path(directory, "socket")
        words = [program, "--port", "0", "--unixsocket", str(socket)]
        server = subprocess.Popen(words, cwd=directory, stdout=subprocess.DEVNULL)
        try:
            for _ in range(200):
                if not socket.exists():
                    time.sleep(0.05)
            yield redis.Redis(unix_socket_path=str(socket), decode_responses=True, protocol=2)
        finally:
            server.kill()
            server.wait()


def defaults(program: str, peer: Any) -> dict[str, str]:
    """Hidden options answer only to their exact names, which are among the program's strings."""
    found: dict[str, str] = peer.config_get("*")
    binary = Path(shutil.which(program) or program).read_bytes()
    for word in set(re.findall(rb"[a-z][a-z0-9_-]{2,60}(?=\0)", binary)):
        found |= peer.config_get(word)
    return found


def complaint(peer: Any, name: str, value: str) -> str:
    try:
        peer.config_set(name, value)
    except redis.ResponseError as error:
        return str(error)
    return ""


def candidates(peer: Any, name: str) -> list[str]:
    """Its complaints about wrong values name the right ones."""
    said = complaint(peer, name, "?")
    if "one of the following: " in said:
        return [*said.split("following: ")[1].split(", "), "save now"]
    if "'yes' or 'no'" in said:
        return ["yes", "no"]
    said = complaint(peer, name, str(-(2**63))) + complaint(peer, name, str(2**64 - 1))
    if bounds := re.search(r"between (\S+) and (\S+)", said):
        return [*bounds.groups(), "1mb"]
    return ["10.0.0.1", "::1"] if HOSTS.fullmatch(name) else CANDIDATES


def facts(program: str) -> Iterator[tuple[str, str, str]]:
    with running(program) as peer:
        for name, default in sorted(defaults(program, peer).items()):
            if KEPT.fullmatch(name) or complaint(peer, name, default):
                if name not in ("dir", "port", "unixsocket"):
                    yield "start", name, default
                continue
            for value in candidates(peer, name):
                if not complaint(peer, name, value) and value != default:
                    yield "live", name, value
                complaint(peer, name, default)
            yield "live", name, default
    yield from (("start", name, "yes") for name in DEPRECATED)


def main() -> None:
    # Each option's last line has its default.
    found: dict[tuple[str, str, str], None] = {}
    for fact in (fact for program in sys.argv[1:] for fact in facts(program)):
        found.pop(fact, None)
        found[fact] = None
    for kind, name, value in sorted(found, key=lambda fact: fact[:2]):
        print(f'{kind} {name} "{value}"')


if __name__ == "__main__":
    main()
