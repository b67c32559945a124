"""Firewall rules that reject a primary's packets, while clients still reach it and its replica."""

import threading
import time
from contextlib import closing, suppress

from ...harness.resp import ReplyError
from ...harness.servers import wait_until
from ..session import note
from .disruptions import address_of, member
from .release import Release

RESET = "meta l4proto tcp reject with tcp reset"
# Rules for the primary's incoming and outgoing packets. PEERS are its replica and the coordinators.
SHAPES = {
    "resets in both directions": (f"ip saddr $PEERS {RESET}", f"ip daddr $PEERS {RESET}"),
    "resets of incoming packets": (f"ip saddr $PEERS {RESET}", ""),
    "resets of outgoing packets": ("", f"ip daddr $PEERS {RESET}"),
    "resets at its own ports": (f"ip saddr $PEERS tcp dport {{ 6379, 16379 }} {RESET}", ""),
    "ICMP port unreachable": ("ip saddr $PEERS reject with icmp port-unreachable", ""),
    "ICMP prohibited": ("ip saddr $PEERS reject with icmp admin-prohibited", ""),
    "resets for its replica alone": (f"ip saddr $REPLICA {RESET}", ""),
    "resets for the coordinators alone": (f"ip saddr $COORDINATORS {RESET}", ""),
}
# Several failure timeouts, in which a second writer would appear.
WATCH_SECONDS = 4
# In slot 0, which the first shard has.
KEY = b"{06S}rejections"


class Prober(threading.Thread):
    """Writes straight to one node, and notes when each write that it took was sent and answered."""

    def __init__(self, release: Release, address: str) -> None:
        super().__init__(daemon=True)
        self._release, self._address = release, address
        self.writes: list[tuple[float, float]] = []
        self.is_stopping = threading.Event()
        self.start()

    def run(self) -> None:
        while not self.is_stopping.wait(0.005):
            with (
                suppress(OSError, ReplyError),
                closing(self._release.connect(self._address, 2)) as node,
            ):
                while not self.is_stopping.wait(0.005):
                    sent = time.monotonic()
                    if node.pipeline([[b"INCR", KEY]])[0].kind == ":":
                        self.writes.append((sent, time.monotonic()))


def overlap(release: Release, shape: str) -> int:
    """How many writes the old primary took that were sent after its successor had taken one."""
    primary, replica = member(release, "serving"), member(release, "in sync")
    assert primary.container
    coordinators = ", ".join(map(address_of, release.hosts.pods("coordinator")))
    incoming, outgoing = SHAPES[shape]
    old, new = Prober(release, address_of(primary)), Prober(release, address_of(replica))
    wait_until(lambda: bool(old.writes), "the primary to take writes")
    primary.container.interface.filter(f"""
        define REPLICA = {address_of(replica)}
        define COORDINATORS = {{ {coordinators} }}
        define PEERS = {{ $REPLICA, $COORDINATORS }}
        table ip rejections {{
            chain input {{ type filter hook input priority 0; iif lo accept; {incoming}
            }}
            chain output {{ type filter hook output priority 0; tcp flags rst accept; {outgoing}
            }}
        }}""")
    start = time.monotonic()
    time.sleep(WATCH_SECONDS)
    primary.container.interface.filter("")
    release.await_health()
    for prober in (old, new):
        prober.is_stopping.set()
        prober.join()
    if not new.writes:
        note(f"{shape}: the primary kept its shard")
        return 0
    takeover = new.writes[0][1]
    late = sum(sent > takeover for sent, _ in old.writes)
    note(f"{shape}: a failover after {takeover - start:.2f} s, then {late} late writes")
    return late
