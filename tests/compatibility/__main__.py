"""Usage: python3 -m tests.compatibility BINARY [-k NAME]"""

import json
import shutil
import sys
import unittest
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from scripts.harness.release import ROOT
from scripts.harness.resp import Connection, ReplyError

from . import contents, interface, programs, schema
from .programs import SAVED
from .save import identity

BINARY = Path(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__)).absolute()


@contextmanager
def unpacked(name: str) -> Iterator[tuple[Path, Any]]:
    """A copy of a saved directory, and what the released binary said was in it."""
    with programs.scratch() as directory:
        shutil.unpack_archive(SAVED / f"{name}.zip", directory)
        yield directory, json.loads((SAVED / f"{name}.json").read_text())


class OldData(unittest.TestCase):
    maxDiff = None

    def test_a_snapshot_of_version_11_opens(self) -> None:
        self.check_node("node-rdb-11")

    def test_a_snapshot_of_version_12_opens(self) -> None:
        self.check_node("node-rdb-12")

    def test_an_append_only_file_opens(self) -> None:
        self.check_node("node-aof")

    def test_a_cluster_resumes_from_snapshots(self) -> None:
        self.check_cluster("cluster-rdb")

    def test_a_cluster_resumes_from_append_only_files(self) -> None:
        self.check_cluster("cluster-aof")

    def test_a_backup_is_restored_into_another_number_of_shards(self) -> None:
        with (
            unpacked("backup") as (backup, saved),
            programs.scratch() as directory,
            programs.cluster(BINARY, directory, "--shards 3 --replicas 0") as cluster,
            cluster.router() as router,
        ):
            cluster.operate(f"restore {backup}")
            self.assertEqual(contents.describe(router), saved["keys"])

    def check_node(self, name: str) -> None:
        with unpacked(name) as (directory, saved):
            # The second start reads what the first has made of the directory.
            for _ in range(2):
                with programs.node(BINARY, directory, saved["options"]) as node:
                    for number, keys in saved["databases"].items():
                        node.call(f"SELECT {number}")
                        self.assertEqual(contents.describe(node), keys)
                    self.check_user(node)

    def check_cluster(self, name: str) -> None:
        with unpacked(name) as (directory, saved):
            for _ in range(2):
                with programs.cluster(BINARY, directory, saved["options"]) as cluster:
                    self.assertEqual(identity(cluster), saved["identity"])
                    events = cluster.operate("events --last 1000")
                    for old, new in zip(saved["events"], events, strict=False):
                        self.assertEqual(old["unix_ms"], new["unix_ms"])
                    self.assertGreaterEqual(len(events), len(saved["events"]))
                    with cluster.router() as router:
                        self.assertEqual(contents.describe(router), saved["keys"])
                    for port in sum(cluster.members(), []):
                        with closing(Connection(port)) as node:
                            self.check_user(node)

    def check_user(self, node: Connection) -> None:
        node.call(f"AUTH {contents.USER} {contents.PASSWORD}")
        node.call("DBSIZE")
        with self.assertRaisesRegex(ReplyError, "NOPERM"):
            node.call("GET hash:small")


class OldPrograms(unittest.TestCase):
    released = set((SAVED / "interface.txt").read_text().splitlines())

    # The upgrade steps give the reason for each.
    corrected = {"field primary INFO slave0 lag_ms": "field primary INFO slave0 lagms"}

    def test_no_name_has_gone(self) -> None:
        promised = {self.corrected.get(name, name) for name in self.released}
        gone = sorted(promised - interface.names(BINARY, ROOT))
        self.assertFalse(gone, "\n".join(gone))

    def test_no_message_requires_a_field_that_an_old_member_does_not_send(self) -> None:
        for name in set(schema.names(ROOT)) - self.released:
            _, scope, label, *_ = name.split()
            self.assertFalse(label == "required" and f"grpc {scope} message" in self.released, name)


if __name__ == "__main__":
    unittest.main(argv=["compatibility", "--verbose", *sys.argv[2:]])
