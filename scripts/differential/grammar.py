"""Turns a template into random commands.

WORD        itself                      $name       a value from `values.VALUES`, or a module's
(a | b c)   one of the alternatives     [a | b c]   one of them, or nothing
{a b}       one or more times           #{a b}      the same, after the number of times
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from random import Random

from .modules import MODULES
from .values import VALUES

Producer = Callable[[Random, list[bytes]], None]

ALL_VALUES = ChainMap(VALUES, *(module.values for module in MODULES.values()))
TOKEN = re.compile(r"#\{|[][(){}|]|[^][(){}|\s]+")
REPEATS = (1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 6, 12)


def compile_template(template: str) -> Producer:
    return _alternatives(iter(TOKEN.findall(template)))


def _alternatives(tokens: Iterator[str]) -> Producer:
    """Reads up to the closing bracket."""
    choices: list[list[Producer]] = [[]]
    for token in tokens:
        if token in ("]", ")", "}"):
            break
        if token == "|":
            choices.append([])
        else:
            choices[-1].append(_part(token, tokens))

    def produce(random: Random, argv: list[bytes]) -> None:
        for part in choices[0] if len(choices) == 1 else random.choice(choices):
            part(random, argv)

    return produce


def _part(token: str, tokens: Iterator[str]) -> Producer:
    if token in ("(", "[", "{", "#{"):
        inner = _alternatives(tokens)
        counts = {"(": (1,), "[": (0, 0, 1)}.get(token, REPEATS)

        def repeat(random: Random, argv: list[bytes]) -> None:
            count = random.choice(counts)
            if token == "#{":
                argv.append(b"%d" % count)
            for _ in range(count):
                inner(random, argv)

        return repeat
    if token.startswith("$") and token[1:2].isalpha():
        value = ALL_VALUES[token[1:]]
        return lambda random, argv: argv.append(value(random))
    word = token.encode()
    return lambda _, argv: argv.append(word)
