"""Makes the commands of one round."""

from collections.abc import Callable, Sequence
from random import Random

from ..harness.resp import Argv, words
from . import templates
from .avoided import is_avoided
from .grammar import Producer, compile_template
from .modules import Module
from .values import JUNK, WRONG_TYPE_KEY

Damage = Callable[[Random, list[bytes]], None]

DAMAGED_SHARE = 0.12
TRANSACTION_SHARE = 0.03
#: Of all modules together, if any is loaded.
MODULE_SHARE = 0.5

#: Each round draws its own limits, so that every encoding and conversion is met.
LIMITS = {
    "hash-max-listpack-entries": (0, 4, 512),
    "set-max-intset-entries": (0, 4, 512),
    "set-max-listpack-entries": (0, 6, 128),
    "zset-max-listpack-entries": (0, 5, 128),
    "list-max-listpack-size": (1, 3, -1, -2),
    "list-compress-depth": (0, 1),
    "stream-node-max-entries": (3, 100),
    "hll-sparse-max-bytes": (60, 3000),
}


def leave_intact(_random: Random, _argv: list[bytes]) -> None:
    pass


def damage_in_place(random: Random, argv: list[bytes]) -> None:
    position = random.randint(1, len(argv))
    if position > 1 and random.random() < 0.7:
        argv[position : position + 1] = [random.choice(JUNK)]
    else:
        del argv[position:]


def damage_freely(random: Random, argv: list[bytes]) -> None:
    position = random.randint(1, len(argv))
    match random.randrange(5):
        case 0:
            del argv[position : position + 1]
        case 1:
            argv.insert(position, random.choice(argv))
        case 2:
            argv[:] = [word.lower() if word.isupper() else word for word in argv]
        case _:
            damage_in_place(random, argv)


def compile_all(lines: str, damage: Damage) -> list[tuple[Producer, Damage]]:
    compiled = []
    for line in filter(None, lines.splitlines()):
        first, _, rest = line.partition(" ")
        weight, template = (int(first), rest) if first.isdigit() else (1, line)
        compiled += [(compile_template(template), damage)] * weight
    return compiled


ANYWHERE = [
    *compile_all(templates.ORDINARY, damage_freely),
    *compile_all(templates.POSITIONAL, damage_in_place),
    *compile_all(templates.EXACT, leave_intact),
]
BLOCKING = compile_all(templates.BLOCKING, damage_freely)
VALKEY = [
    *compile_all(templates.VALKEY, damage_in_place),
    *compile_all(templates.VALKEY_EXACT, leave_intact),
]
REPORTED = compile_all(templates.REPORTED, leave_intact)


def command(random: Random, choices: list[tuple[Producer, Damage]]) -> Argv:
    produce, damage = random.choice(choices)
    argv: list[bytes] = []
    produce(random, argv)
    if random.random() < DAMAGED_SHARE:
        damage(random, argv)
    return command(random, choices) if is_avoided(argv) else argv


def transaction(random: Random) -> list[Argv]:
    blocking = [command(random, BLOCKING) for _ in range(random.randint(0, 2))]
    others = [command(random, ANYWHERE) for _ in range(random.randint(0, 3))]
    return [[b"MULTI"], *blocking, *others, [b"DISCARD" if random.random() < 0.1 else b"EXEC"]]


def settings(random: Random) -> list[Argv]:
    return [words(f"CONFIG SET {name} {random.choice(values)}") for name, values in LIMITS.items()]


def commands(random: Random, count: int, modules: Sequence[Module] = ()) -> list[Argv]:
    of_modules = [
        compile_all(module.damageable, damage_in_place) + compile_all(module.exact, leave_intact)
        for module in modules
    ]
    made: list[Argv] = [[b"FLUSHALL"], [b"SET", WRONG_TYPE_KEY, b"text"]]
    while len(made) < count:
        if random.random() < TRANSACTION_SHARE:
            made += transaction(random)
        elif modules and random.random() < MODULE_SHARE:
            made.append(command(random, random.choice(of_modules)))
        else:
            made.append(command(random, ANYWHERE))
    return made


def valkey_commands(random: Random, count: int) -> list[Argv]:
    start: list[Argv] = [[b"FLUSHALL"], [b"SET", WRONG_TYPE_KEY, b"text"]]
    return start + [command(random, VALKEY) for _ in range(count - len(start))]
