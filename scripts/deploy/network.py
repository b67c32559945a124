"""A bridge in the sandbox, with a network namespace for each container or pod."""

import itertools
import threading
from collections.abc import Mapping
from dataclasses import dataclass

from .session import SCRATCH, run

# Where the script itself is on the bridge.
GATEWAY = "198.18.0.1"


@dataclass(frozen=True)
class Interface:
    namespace: str
    address: str

    def launcher(self) -> list[str]:
        return ["nsenter", f"--net=/run/netns/{self.namespace}"]

    def filter(self, rules: str) -> None:
        """Replaces its firewall, which is in nftables' language."""
        run(*self.launcher(), "nft", "--file", "-", text=f"flush ruleset\n{rules}")


class Network:
    def __init__(self) -> None:
        # The /etc of every container.
        self.etc = SCRATCH / "etc"
        self.etc.mkdir()
        (self.etc / "nsswitch.conf").write_text("hosts: files\n")
        self.publish({})
        self._free = [f"198.18.0.{number}" for number in range(254, 1, -1)]
        self._previous: dict[str, str] = {}
        self._serials = itertools.count()
        self._lock = threading.Lock()
        ip(f"link add hub up address {mac(GATEWAY)} type bridge\naddress add {GATEWAY}/24 dev hub")

    def attach(self, owner: str) -> Interface:
        """The owner never gets its last address again, and gets another's if one is free."""
        with self._lock:
            address = next(it for it in reversed(self._free) if it != self._previous.get(owner))
            self._free.remove(address)
            self._previous[owner] = address
            name = f"net{next(self._serials)}"
        peer = f"peer name wire address {mac(address)} netns {name}"
        ip(f"netns add {name}\nlink add {name} master hub up type veth {peer}")
        ip(f"address add {address}/24 dev wire\nlink set wire up\nlink set lo up", "-netns", name)
        return Interface(name, address)

    def detach(self, interface: Interface) -> None:
        ip(f"link delete {interface.namespace}\nnetns delete {interface.namespace}")
        with self._lock:
            self._free.append(interface.address)

    def publish(self, addresses: Mapping[str, str]) -> None:
        """Replaces all the names that containers can resolve."""
        lines = [f"{address} {name}\n" for name, address in addresses.items()]
        (self.etc / "hosts.new").write_text("127.0.0.1 localhost\n" + "".join(lines))
        (self.etc / "hosts.new").replace(self.etc / "hosts")


def forward(host: str, port: int, interface: Interface, target: int) -> None:
    """Maps a port as Docker does, so that its clients seem to come from the gateway."""
    rules = f"""table ip mapped_{port} {{
        chain output {{
            type nat hook output priority -100
            ip daddr {host} tcp dport {port} dnat to {interface.address}:{target}
        }}
        chain postrouting {{
            type nat hook postrouting priority 100
            ip daddr {interface.address} masquerade
        }}
    }}"""
    run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/hub/route_localnet")
    run("nft", "--file", "-", text=rules)


def unforward_all() -> None:
    run("nft", "flush", "ruleset")


def ip(commands: str, *options: str) -> None:
    run("ip", *options, "-batch", "-", text=commands + "\n")


def mac(address: str) -> str:
    """It follows from the address, so that a new owner is reached at once."""
    return "02:00:" + ":".join(f"{int(byte):02x}" for byte in address.split("."))
