"""Runs a round on one server, and compares its replies and notifications with another's."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from ..harness.resp import Argv, Connection, Reply
from .compare import agree
from .contents import Difference

EVENTS = b"__keyevent@0__:"
#: Published with its number before each command, to tell which command caused an event.
MARK = EVENTS + b"mark"


class Transcript(NamedTuple):
    replies: list[Reply]
    events: list[list[Reply]]


def marked(commands: Sequence[Argv]) -> list[Argv]:
    marks = ([b"PUBLISH", MARK, b"%d" % number] for number in range(len(commands)))
    return [argv for pair in zip(marks, commands, strict=True) for argv in pair]


def record(
    port: int, commands: Sequence[Argv], protocol: int, classes: str = "EAocT"
) -> Transcript:
    with closing(Connection(port)) as client, closing(Connection(port)) as listener:
        client.call(f"HELLO {protocol}")
        client.call(f"CONFIG SET notify-keyspace-events {classes}")
        listener.call("PSUBSCRIBE", b"__*event@0__:*")
        transcript = Transcript(client.pipeline(marked(commands)), [[] for _ in commands])
        listener.send([[b"PING"]])
        number = 0
        while len(message := listener.receive().items) == 4:
            channel, text = message[2].text, message[3].text
            if channel == MARK:
                number = int(text)
            else:
                event = Reply("event ", channel.removeprefix(EVENTS) + b" " + text)
                transcript.events[number].append(event)
        return transcript


def reply_differences(
    commands: Sequence[Argv], ours: Sequence[Reply], theirs: Sequence[Reply]
) -> Iterator[Difference]:
    queued: list[Argv] = []
    for argv, our, their in zip(commands, ours, theirs, strict=True):
        if argv[0] == b"EXEC" and our.items and len(our.items) == len(their.items):
            yield from reply_differences(queued, our.items, their.items)
        elif not agree(argv, our, their):
            yield Difference(argv, our, their)
        if their == Reply("+", b"QUEUED"):
            queued.append(argv)
        elif argv[0] in (b"EXEC", b"DISCARD"):
            queued = []


def differences(commands: Sequence[Argv], ours: Transcript, theirs: Transcript) -> list[Difference]:
    found = []
    for difference in reply_differences(marked(commands), ours.replies, theirs.replies):
        found.append(difference)
        # Unless both refused the command, the data may differ from here on.
        if not difference.ours.kind == difference.theirs.kind == "-":
            return found
    for argv, our, their in zip(commands, ours.events, theirs.events, strict=True):
        # Redis's MSETEX, unlike its SET, announces the deadline before the value.
        if our != their and not (argv[0].upper() == b"MSETEX" and sorted(our) == sorted(their)):
            found.append(
                Difference([b"events of", *argv], *(Reply("", b"", tuple(e)) for e in (our, their)))
            )
    return found
