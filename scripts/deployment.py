"""Runs the commands of docs/deployment.md on network namespaces, and checks the output shown.

It all happens in namespaces of its own, so no address, file or process outlives it.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

from .harness import sandbox

GUIDE = Path(__file__).parents[1] / "docs" / "deployment.md"
HOSTS = range(1, 5)
# A command, and the lines that it must print.
STEP = re.compile(r"^host(\d)(?:-(\d))?\$ (.*)\n((?:(?!host\S*\$ |```).*\n)*)", re.MULTILINE)
END = "end of the command, with status"
# A reader would give a server time to start, and repeat a command that came too early.
PATIENCE_SECONDS = 30


def build_network(binary: Path) -> None:
    script = f"""
        mount -t tmpfs tmpfs /srv
        mkdir /srv/bin /srv/slotwise
        ln -s '{binary}' /srv/bin/slotwise
        ip link add hub up type bridge
    """
    for number in HOSTS:
        name, address = f"host{number}", f"198.18.0.{number}"
        script += f"""
            echo {address} {name} >> /srv/hosts
            ip netns add {name}
            ip link add {name} master hub up type veth peer name wire netns {name}
            ip -n {name} address add {address}/24 dev wire
            ip -n {name} link set wire up
            ip -n {name} link set lo up
        """
    subprocess.run(["sh", "-ec", script + "mount --bind /srv/hosts /etc/hosts"], check=True)


class Shell:
    def __init__(self, name: str) -> None:
        self.process = subprocess.Popen(
            ["ip", "netns", "exec", name, "bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.run(f"HOSTNAME={name} PATH=/srv/bin:$PATH; mount -t tmpfs tmpfs /srv/slotwise")

    def run(self, command: str) -> tuple[bool, str]:
        print(f"{command}\necho {END} $?", file=self.process.stdin, flush=True)
        output = ""
        for line in self.process.stdout or []:
            if line.startswith(END):
                return line.split()[-1] == "0", output
            output += line
        raise RuntimeError(f"the shell has ended:\n{output}")


def follow_guide() -> None:
    shells = {number: Shell(f"host{number}") for number in HOSTS}
    for first, last, command, shown in STEP.findall(GUIDE.read_text()):
        for number in range(int(first), int(last or first) + 1):
            print(f"host{number}$ {command}", flush=True)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while True:
                succeeded, output = shells[number].run(command)
                if succeeded and all(line in output for line in shown.splitlines()):
                    break
                if time.monotonic() > deadline:
                    sys.exit(f"{output}That failed, or did not print what the guide shows.")
                print(output, end="", flush=True)
                time.sleep(0.5)
            print(output, end="")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"Usage: python3 -m scripts.deployment SLOTWISE\n\n{__doc__}")
    sandbox.enter()
    build_network(Path(sys.argv[1]).resolve())
    follow_guide()


if __name__ == "__main__":
    main()
