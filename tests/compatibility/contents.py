"""Data of every type and encoding, and a description of it that does not depend on the encoding."""

import hashlib

from scripts.harness.resp import Connection, Reply

DEADLINE = 4_000_000_000_000
LIBRARY = b"#!lua name=saved\nredis.register_function('answer', function() return 42 end)"
USER, PASSWORD = "shop", "its-password"
LONGEST_SHOWN = 200


def numbered(pattern: str, count: int) -> str:
    return " ".join(pattern.format(number) for number in range(1, count + 1))


FIRST_WRITES = [
    "SET string:integer -12345678901",
    "SET string:short hello",
    f"SET string:expiring soon PXAT {DEADLINE}",
    "SETRANGE string:large 200000 end",
    "SETBIT string:bitmap 100 1",
    f"PFADD string:hyperloglog {numbered('visitor{}', 50)}",
    "SET string:deleted 1",
    "RPUSH list:small a 2 c",
    f"RPUSH list:large {numbered('an-element-of-the-large-list-{}', 1500)}",
    "SADD set:integers 1 -70000 5000000000",
    "SADD set:small a b 3",
    f"SADD set:large {numbered('member{}', 600)}",
    "ZADD zset:small -inf low 1 ann 2.5 bob inf high",
    f"ZADD zset:large {numbered('{0}.25 member{0}', 600)}",
    "GEOADD zset:places 13.361389 38.115556 Palermo",
    "HSET hash:small name ann token 7",
    f"HSET hash:large {numbered('field{0} {0}', 600)}",
    f"PEXPIREAT hash:large {DEADLINE + 1}",
    *(f"XADD stream:log {number}-1 event {number}" for number in range(1, 251)),
    "XGROUP CREATE stream:log workers 0",
    "XREADGROUP GROUP workers ann COUNT 3 STREAMS stream:log >",
    "XGROUP CREATE stream:empty workers $ MKSTREAM",
]
# An append-only file has these as commands, after a base with those above.
LATER_WRITES = [
    "INCR string:integer",
    "DEL string:deleted",
    "LPOP list:large",
    f"PEXPIREAT set:small {DEADLINE + 2}",
    "XDEL stream:log 100-1",
    "XREADGROUP GROUP workers bob COUNT 2 STREAMS stream:log >",
    "XACK stream:log workers 2-1",
    "MULTI",
    "ZINCRBY zset:small 0.1 ann",
    "ZREM zset:small low",
    "EXEC",
]
# These take RDB version 12.
FIELD_DEADLINES = [
    f"HPEXPIREAT hash:small {DEADLINE + 3} FIELDS 1 token",
    f"HPEXPIREAT hash:large {DEADLINE + 4} FIELDS 2 field1 field2",
]


def write(connection: Connection, commands: list[str]) -> None:
    for command in commands:
        connection.call(command)


def begin(connection: Connection) -> None:
    write(connection, FIRST_WRITES)
    connection.call("SET string:binary", bytes(range(256)))
    connection.call("FUNCTION LOAD", LIBRARY)


def add_user(connection: Connection) -> None:
    connection.call(f"ACL SETUSER {USER} on >{PASSWORD} ~string:* +@read")


def describe(connection: Connection) -> dict[str, str]:
    """Each key of the selected database, and the function."""
    keys = sorted(key.text for key in connection.call("KEYS *").items)
    described = {key.decode(): describe_key(connection, key) for key in keys}
    return {**described, "FCALL answer": str(connection.call("FCALL answer 0"))}


def describe_key(connection: Connection, key: bytes) -> str:
    def ask(command: str, *more: bytes) -> Reply:
        name, *rest = command.encode().split()
        return connection.call(name.decode(), key, *rest, *more)

    kind = ask("TYPE").text.decode()
    parts: list[object]
    match kind:
        case "string":
            parts = [ask("GET")]
        case "list":
            parts = [ask("LRANGE 0 -1")]
        case "set":
            parts = [*sorted(ask("SMEMBERS").items)]
        case "zset":
            parts = [ask("ZRANGE 0 -1 WITHSCORES")]
        case "hash":
            names = sorted(name.text for name in ask("HKEYS").items)
            deadlines = ask(f"HPEXPIRETIME FIELDS {len(names)}", *names)
            parts = [b" ".join(names).decode(), ask("HMGET", *names), deadlines]
        case _:
            groups = connection.call("XINFO GROUPS", key)
            parts = [ask("XRANGE - +"), ask("XPENDING workers"), groups]
    value = " ".join(map(str, parts))
    if len(value) > LONGEST_SHOWN:
        value = f"SHA-256 {hashlib.sha256(value.encode()).hexdigest()}"
    return f"{kind}, deadline {ask('PEXPIRETIME').text.decode()}, {value}"
