"""The JSON commands to send, and what RedisJSON leaves open or gets wrong (see docs/json.md)."""

import json
import re
from random import Random

from ..harness.resp import Argv, Reply
from .values import WRONG_TYPE_KEY, Value, between, mostly, one_of

NAMES = ("a", "b", "c", "long_name")
ODD_NAMES = ("", "a b", 'q"', "é", "n" * 70)
STRINGS = ("", "a", "ab", "B", 'é\n"\\\x01', "text " * 20, "long " * 900)
NUMBERS = (0, 1, 2, -1, 64, 70000, 2**63 - 1, -(2**63), 0.1, 2.0, -19.99, 1e21, 1.5e-7, 1 / 3)
MALFORMED = one_of('x [1, {"a"} "\\ud83d" 1e999 {a:1} tru')
SELECTORS = (
    *(f".{name}" for name in NAMES * 4),
    *("[0]", "[1]", "[1]", "[-1]", "[2]", "[-9]", "[150]", ".k7", ".k140"),
    *("['a b']", '["q\\""]', "['é']", "['']"),
)
WIDE_SELECTORS = (".*", "[*]", "[0,2]", "[1:]", "[:-1]", "[::2]", "[-2:9]", "['b','a']")
OPERANDS = ("@", "@", "@.a", "@.b", "@[1]", "@.*", "@..a", "$.a")
LITERALS = ("1", "2.0", "-1", "0.1", '"a"', "'ab'", "true", "false", "null", "@.c", "$.b")


def scalar(random: Random) -> object:
    return random.choice(random.choice((STRINGS, NUMBERS, NUMBERS, (True, False, None))))


def tree(random: Random, depth: int) -> object:
    """RedisJSON holds an array of numbers alone in a form of its own, so none begins with one."""
    draw = random.random()
    if depth == 0 or draw < 0.3:
        return scalar(random)
    if draw < 0.32:
        return {f"k{number}": tree(random, 0) for number in range(random.randint(120, 150))}
    if draw < 0.65:
        names = random.sample(NAMES, random.randint(0, 4)) + random.sample(ODD_NAMES, depth % 2)
        return {name: tree(random, depth - 1) for name in names}
    count = random.randint(120, 260) if draw < 0.67 else random.randint(0, 4)
    return ["a", *(tree(random, depth - 1 if count < 9 else 0) for _ in range(count))]


def text(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def document(random: Random) -> bytes:
    return text({name: tree(random, 3) for name in NAMES})


def non_number(random: Random) -> bytes:
    value = tree(random, 2)
    return non_number(random) if type(value) in (int, float) else text(value)


def condition(random: Random) -> str:
    draw, left = random.random(), random.choice(OPERANDS)
    if draw < 0.2:
        joined = random.choice(("&&", " || ")).join(condition(random) for _ in range(2))
        return random.choice((joined, f"({joined})"))
    if draw < 0.4:
        return left + random.choice(("", '=~"^a"', " =~ '(?i)b$'", '=~"("'))
    return left + random.choice(("==", "!=", "<", "<=", " > ", ">=")) + random.choice(LITERALS)


def paths(wide_share: float, descends: bool) -> Value:
    def selector(random: Random) -> str:
        if random.random() >= wide_share:
            return random.choice(SELECTORS)
        if descends and random.random() < 0.3:
            return ".." + random.choice(("a", "b", "*", "[1]"))
        return random.choice((*WIDE_SELECTORS, *[f"[?({condition(random)})]"] * 4))

    def path(random: Random) -> bytes:
        count = random.choice((0, 1, 1, 1, 1, 2, 2, 2, 3))
        tail = "".join(selector(random) for _ in range(count))
        # RedisJSON deletes too much when it has matched a value twice.
        if tail.count("..") > 1:
            return path(random)
        legacy = (tail if tail.startswith("..") else tail.removeprefix(".")) or "."
        return random.choice(("$" + tail, "$" + tail, "$" + tail, tail or ".", legacy)).encode()

    return mostly(path, one_of("$[ $. a[ $.a] $[?(@==)]"), 0.98)


VALUES: dict[str, Value] = {
    "json": mostly(one_of("json:1 json:2 json:3"), lambda _: WRONG_TYPE_KEY, 0.98),
    "json_document": document,
    "json_value": mostly(lambda random: text(tree(random, 2)), MALFORMED, 0.97),
    "json_scalar": lambda random: text(scalar(random)),
    "json_element": mostly(non_number, MALFORMED, 0.97),
    "json_string": mostly(lambda random: text(random.choice(STRINGS)), one_of("1 x"), 0.95),
    "json_number": mostly(one_of("1 -3 2 0 0.5 2.0"), one_of('1e308 9223372036854775807 x "1"')),
    "json_numbers": one_of("[1,2,300] [-70000,5] [0.1,0.7] [0.5,1.5] [1,2.5] [] [5000000000]"),
    "json_floats": one_of('[0.1,0.123456,3] [[1234.56,-2.7183]] {"a":[100.5],"b":0.123456} [1e39]'),
    "json_path": paths(0.35, descends=True),
    # No match of these lies inside another.
    "json_flat_path": paths(0.35, descends=False),
    "json_single_path": paths(0, descends=False),
    "json_index": between(-4, 5),
}

DAMAGEABLE = """
6 JSON.GET $json [INDENT $name] [NEWLINE $name] [SPACE $name] [NOESCAPE] [$json_path]
JSON.GET $json [FORMAT (STRING | EXPAND | EXPAND1)] {$json_path}
JSON.MGET {$json} $json_path
2 (JSON.STRLEN | JSON.ARRLEN | JSON.OBJLEN) $json [$json_path]
2 (JSON.TYPE | JSON.OBJKEYS | JSON.RESP) $json [$json_path]
2 JSON.ARRINDEX $json $json_path $json_scalar [$json_index [$json_index]]
2 (JSON.DEL | JSON.FORGET) $json $json_path
2 JSON.TOGGLE $json $json_path
2 JSON.ARRTRIM $json $json_path $json_index $json_index
2 JSON.ARRPOP $json [$json_path [$json_index]]
"""

#: A command that may fail for one of several matches is not sent with several. Nor does a pop
#: with FORMAT find anything, since RedisJSON cannot replay one.
EXACT = """
5 JSON.SET $json ($ | .) $json_document [NX | XX]
6 JSON.SET $json $json_flat_path $json_value [NX | XX]
JSON.SET $json $json_path $json_scalar [NX XX | FORMAT JSON | FORMAT x | FPHA | FPHA x]
3 JSON.MERGE $json $json_flat_path $json_value
JSON.MSET {$json $json_single_path $json_value}
JSON.CLEAR $json [$json_flat_path]
3 JSON.ARRAPPEND $json $json_path {$json_element}
JSON.ARRINSERT $json $json_path 0 {$json_element}
2 JSON.ARRINSERT $json $json_single_path $json_index {$json_element}
JSON.ARRINDEX $json $json_path $json_value
JSON.ARRPOP $json FORMAT (STRINGS | STRING | EXPAND | EXPAND1) (.absent | $.absent)
2 JSON.STRAPPEND $json [$json_path] $json_string
2 (JSON.NUMINCRBY | JSON.NUMMULTBY) $json $json_single_path $json_number
JSON.NUMPOWBY $json $json_single_path (0 | 1 | 2 | 2.0 | 0.5)
(JSON.NUMINCRBY | JSON.NUMMULTBY) $json $json_path (0 | 1.0)
(COPY $json json:copy REPLACE | RENAME json:copy json:3 | TYPE $json | EXPIRE json:1 $seconds)
(JSON.SET json:numbers $ $json_numbers | JSON.GET json:numbers | JSON.ARRPOP json:numbers)
(JSON.SET json:floats $ $json_floats FPHA (FP16 | BF16 | FP32 | FP64) | JSON.RESP json:floats)
"""

#: RedisJSON's text of an array that it holds in fewer bits has fewer digits than its elements.
ROUNDED_KEY = b"json:floats"
SYNTAX_ERROR = re.compile(rb"Error occurred at position \d+, .*")


def unordered_maps(reply: Reply) -> Reply:
    items = tuple(map(unordered_maps, reply.items))
    if reply.kind == "%":
        items = sum(sorted(items[at : at + 2] for at in range(0, len(items), 2)), ())
    return reply._replace(items=items)


def comparable(argv: Argv, reply: Reply) -> Reply:
    """Leaves out where a malformed path is faulted, and the order of what RedisJSON hashes."""
    if reply.kind == "-" and SYNTAX_ERROR.fullmatch(reply.text):
        return Reply("-", b"a malformed path")
    if argv == [b"JSON.GET", ROUNDED_KEY]:
        return Reply(reply.kind)
    if argv[0].upper() == b"JSON.GET" and len(argv) > 3 and reply.text.startswith(b"{"):
        try:
            return Reply("$", text(sorted(json.loads(reply.text).items(), key=lambda it: it[0])))
        except ValueError:
            return Reply("$", bytes(sorted(reply.text)))
    return unordered_maps(reply)
