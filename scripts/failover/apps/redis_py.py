"""redis-py, with threads."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import RedisCluster, WatchError

from .protocol import HOST, PORT, SETTINGS, Commands, serve

SCRIPT = "return redis.call('RPUSH', KEYS[1], ARGV[1])"
WATCH_ATTEMPTS = 3

client: Any = RedisCluster(host=HOST, port=PORT, **SETTINGS)


def watch(key: str, number: int) -> object:
    for _ in range(WATCH_ATTEMPTS):
        with suppress(WatchError), client.pipeline(transaction=True) as transaction:
            transaction.watch(key)
            length = transaction.llen(key)
            transaction.multi()
            [reply] = transaction.rpush(key, number).execute()
            return reply if reply == length + 1 else RuntimeError("WATCH missed a write")
    return 0


def perform(operation: str, commands: Commands) -> Sequence[object]:
    match operation:
        case "incr":
            return [client.incr(key) for key, _ in commands]
        case "push":
            return [client.rpush(*command) for command in commands]
        case "script":
            return [client.eval(SCRIPT, 1, *command) for command in commands]
        case "watch":
            return [watch(*command) for command in commands]
    with client.pipeline(transaction=operation == "multi") as pipeline:
        for command in commands:
            pipeline.rpush(*command)
        return list(pipeline.execute(raise_on_error=False))


serve(perform)
