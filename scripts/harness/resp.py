"""A pipelining client that keeps every distinction of RESP2 and RESP3."""

import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple

Argv = Sequence[bytes]

TIMEOUT_SECONDS = 60


class Reply(NamedTuple):
    """`kind` is the type byte, or "null" and the type byte for a null of RESP2."""

    kind: str
    text: bytes = b""
    items: tuple["Reply", ...] = ()

    def __str__(self) -> str:
        if self.items:
            return f"{self.kind}[{', '.join(map(str, self.items))}]"
        return self.kind + repr(self.text)[2:-1]


class ReplyError(Exception):
    """A command that had to succeed did not."""


def words(line: str) -> list[bytes]:
    return line.encode().split()


class Connection:
    def __init__(
        self,
        port: int,
        host: str = "127.0.0.1",
        wrap: Callable[[socket.socket], socket.socket] = lambda plain: plain,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        """`wrap` may add TLS."""
        self._socket = wrap(socket.create_connection((host, port), timeout))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def send(self, commands: Sequence[Argv]) -> None:
        parts = []
        for argv in commands:
            parts.append(b"*%d\r\n" % len(argv))
            parts.extend(b"$%d\r\n%b\r\n" % (len(word), word) for word in argv)
        self._socket.sendall(b"".join(parts))

    def receive(self) -> Reply:
        line = self._input.readline()
        if not line:
            raise ConnectionError("the server closed the connection")
        kind, text = chr(line[0]), line[1:-2]
        if kind in "$=*~>%" and text == b"-1":
            return Reply("null " + kind)
        if kind in "$=":
            return Reply(kind, self._input.read(int(text) + 2)[:-2])
        if kind in "*~>%":
            count = int(text) * (2 if kind == "%" else 1)
            return Reply(kind, b"", tuple([self.receive() for _ in range(count)]))
        return Reply(kind, text)

    def pipeline(self, commands: Sequence[Argv]) -> list[Reply]:
        self.send(commands)
        return [self.receive() for _ in commands]

    def call(self, line: str, *more: bytes) -> Reply:
        """Runs one command that must succeed."""
        [reply] = self.pipeline([[*words(line), *more]])
        if reply.kind == "-":
            raise ReplyError(f"{line}: {reply}")
        return reply

    def info(self, section: str = "") -> dict[str, str]:
        lines = self.call(f"INFO {section}").text.decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)
