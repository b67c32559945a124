"""The commands of Redis's modules, which are sent when Redis has loaded the module."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..harness.resp import Argv, Connection, Reply
from . import bloom_templates, json_templates
from .values import Value


class Module(NamedTuple):
    #: What the names of its commands begin with.
    prefix: bytes
    #: Templates whose arguments may be damaged in place, and others whose may not.
    damageable: str
    exact: str
    values: dict[str, Value]
    #: For each type, the commands that show all of a key, which is `@`.
    readers: dict[bytes, list[str]]
    #: Leaves out of a reply what may differ.
    comparable: Callable[[Argv, Reply], Reply] = lambda _, reply: reply


#: By the names in MODULE LIST.
MODULES = {
    b"ReJSON": Module(
        b"JSON.",
        json_templates.DAMAGEABLE,
        json_templates.EXACT,
        json_templates.VALUES,
        {b"ReJSON-RL": ["JSON.GET @", "JSON.RESP @"]},
        json_templates.comparable,
    ),
    b"bf": Module(
        b"BF.",
        bloom_templates.DAMAGEABLE,
        bloom_templates.EXACT,
        bloom_templates.VALUES,
        bloom_templates.READERS,
        bloom_templates.comparable,
    ),
}


def add_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--module",
        type=Path,
        action="append",
        default=[],
        help="a build of RedisJSON or RedisBloom, for Redis to load; may be repeated",
    )


def loading(program: Path, paths: list[Path]) -> list[str]:
    """The command line of a Redis with these modules."""
    return [str(program), *(word for it in paths for word in ("--loadmodule", str(it.resolve())))]


def loaded(connection: Connection) -> list[Module]:
    names = (module.items[1].text for module in connection.call("MODULE LIST").items)
    return [MODULES[name] for name in sorted(names) if name in MODULES]
