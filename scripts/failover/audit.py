"""Compares what an application was told during an event with what the cluster holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from ..harness.resp import Reply
from .application import Command
from .traffic import Traffic

OPERATIONS = "operations"
REORDERED = "reordered"
DOUBLED = "doubled"
LOST = "lost"
MISANSWERED = "given another command's reply"
ERROR = "error: "

# Which of these a client meets depends on the instant at which the peer went away.
BROKEN_CONNECTION = re.compile(
    r"ECONNRESET|EPIPE|\bEOF\b|reset by peer|broken pipe|closed by server|closed unexpectedly",
    re.IGNORECASE,
)

Finding = tuple[str, Command]


def error_kind(message: str) -> str:
    if BROKEN_CONNECTION.search(message):
        return "the connection broke"
    message = re.sub(r"Command # \d+ \(.*?\) of pipeline caused error: |{\d+}\S*", "", message)
    return re.sub(r"[0-9a-f]{40}|\d+([.:]\d+)*", "N", message)[:100]


def audit_list(commands: Sequence[Command], stored: Reply) -> Iterator[Finding]:
    numbers = [int(item.text) for item in stored.items]
    copies = Counter(numbers)
    for command in commands:
        if copies[command.number] > 1:
            yield DOUBLED, command
        if command.reply and not copies[command.number]:
            yield LOST, command
        elif command.reply and numbers[command.reply - 1 : command.reply] != [command.number]:
            yield MISANSWERED, command


def audit_counter(commands: Sequence[Command], stored: Reply) -> Iterator[Finding]:
    """Increments are alike, so any of them stands for one that is missing or extra."""
    value = int(stored.text or 0)
    replies = [command.reply for command in commands if command.reply]
    kept = {reply for reply in replies if reply <= value}
    yield from [(LOST, commands[0])] * (len(replies) - len(kept))
    yield from [(DOUBLED, commands[0])] * (value - len(commands))


def audit_order(commands: Sequence[Command]) -> Iterator[Finding]:
    """Replies to INCR and RPUSH on one key rise in the order in which they ran."""
    highest: Counter[str] = Counter()
    for command in commands:
        if command.reply:
            if command.reply < highest[command.key]:
                yield REORDERED, command
            highest[command.key] = max(highest[command.key], command.reply)


def findings(traffic: Traffic, read: Callable[[str, str], Reply]) -> Iterator[Finding]:
    by_key: dict[tuple[str, str], list[Command]] = defaultdict(list)
    for request in traffic.requests:
        for tag, command in zip(request.tags, request.commands, strict=True):
            by_key[tag, command.key].append(command)
            yield OPERATIONS, command
            if command.reply is None:
                yield ERROR + error_kind(command.error), command
    for (tag, key), commands in by_key.items():
        if key.endswith("list"):
            yield from audit_list(commands, read(tag, f"LRANGE {key} 0 -1"))
        else:
            yield from audit_counter(commands, read(tag, f"GET {key}"))
    # WATCH loops have connections of their own.
    batches = [it.commands for it in traffic.requests if it.operation != "watch"]
    if traffic.is_ordered:
        batches = [[command for batch in batches for command in batch]]
    for batch in batches:
        yield from audit_order(batch)


def audit(
    traffic: Traffic, subjects: set[str], read: Callable[[str, str], Reply]
) -> Iterator[tuple[str, str]]:
    """Yields each finding with "subject" or "bystander". `read` runs a command where a tag is.

    A pipeline may fail or be sent again as a whole, so one subject makes all its commands subjects.
    """
    affected = (it for it in traffic.requests if subjects.intersection(it.tags))
    numbers = {command.number for request in affected for command in request.commands}
    for finding, command in findings(traffic, read):
        yield finding, "subject" if command.number in numbers else "bystander"
