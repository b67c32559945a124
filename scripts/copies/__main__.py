"""Checks backups, archives and followers under faults, and measures them. Needs redis-py."""

import argparse
import tempfile
from pathlib import Path

from . import cost, drill, peers
from .tool import Tool


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.copies", description=__doc__)
    parser.add_argument("slotwise", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", action="store_true", help="leave the logs and the archive behind")
    checks = parser.add_subparsers(dest="check", required=True)
    chaos = checks.add_parser("drill", help=drill.__doc__)
    chaos.add_argument("--seconds", type=float, default=600)
    chaos.add_argument("--moments", type=int, default=100)
    peer = checks.add_parser("peer", help=peers.__doc__)
    peer.add_argument("server", type=Path, help="redis-server or valkey-server, beside its cli")
    peer.add_argument("--rounds", type=int, default=8)
    checks.add_parser("cost", help=cost.__doc__).add_argument("--seconds", type=float, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="slotwise-copies-") as scratch:
        home = Path(tempfile.mkdtemp(prefix="slotwise-copies-") if options.keep else scratch)
        if options.keep:
            print(f"The logs are in {home}.")
        tool = Tool(options.slotwise, home)
        match options.check:
            case "drill":
                drill.check(tool, options.seconds, options.moments, options.seed)
            case "peer":
                peers.check(tool, options.server.absolute(), options.rounds, options.seed)
            case _:
                cost.measure(tool, options.seconds)


if __name__ == "__main__":
    main()
