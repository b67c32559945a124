"""A client that caches, and knows which keys it may still trust."""

from collections.abc import Sequence
from random import Random

from ...harness.resp import Argv, Connection, Reply, words
from ..values import any_key

MODES = ("", "NOLOOP", "OPTIN", "OPTOUT", "BCAST", "BCAST NOLOOP", "BCAST PREFIX s PREFIX list:")
#: It has to go to the node, and so comes back after what that node has sent before.
ROUND_TRIP = words("DBSIZE")


class Cache:
    """With a `recipient`, it speaks RESP2 and redirects the invalidations."""

    def __init__(self, connection: Connection, recipient: Connection | None, mode: str) -> None:
        self.keys: set[bytes] = set()
        self._connection, self._recipient = connection, recipient
        if recipient:
            mode += f" REDIRECT {int(recipient.call('CLIENT ID').text)}"
            recipient.call("SUBSCRIBE __redis__:invalidate")
        else:
            connection.call("HELLO 3")
        connection.call(f"CLIENT TRACKING ON {mode}")

    def run(self, commands: Sequence[Argv], cached: bytes | None = None) -> list[Reply]:
        """The last command reads `cached`."""
        self._connection.send(commands)
        replies: list[Reply] = []
        while len(replies) < len(commands):
            if (reply := self._connection.receive()).kind == ">":
                self._forget(reply.items[1])
            else:
                replies.append(reply)
        if cached:
            self.keys.add(cached)
        return replies

    def catch_up(self) -> None:
        self.run([ROUND_TRIP])
        if self._recipient:
            self._recipient.send([words("PING")])
            while len(message := self._recipient.receive().items) == 3:
                self._forget(message[2])

    def _forget(self, keys: Reply) -> None:
        self.keys -= {key.text for key in keys.items} if keys.items else set(self.keys)


def action(random: Random, mode: str) -> tuple[list[Argv], bytes | None]:
    """Commands for a cache, and the key that it may keep after them."""
    key, is_exception = any_key(random), "OPT" in mode and random.random() < 0.6
    if random.random() < 0.1:
        return [[b"SET", b"string:%d" % random.randrange(5), b"cached"]], None
    reads: list[list[Argv]] = [
        [[b"TYPE", key]],
        [[b"MULTI"], [b"EXISTS", key], [b"TYPE", key], [b"EXEC"]],
        [[b"EVAL", b"return redis.call('TYPE', ARGV[1])", b"0", key]],
    ]
    commands = random.choice(reads[:2] if "OPT" in mode else reads)
    if is_exception:
        commands.insert(0, words(f"CLIENT CACHING {'YES' if mode == 'OPTIN' else 'NO'}"))
    is_tracked = is_exception == (mode == "OPTIN")
    is_covered = "PREFIX" not in mode or key.startswith((b"s", b"list:"))
    return commands, key if is_tracked and is_covered else None
