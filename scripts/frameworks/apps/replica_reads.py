"""redis-py, writing through `master_for` and reading through `slave_for`."""

from functools import partial
from typing import Any

from redis import sentinel
from redis.exceptions import ConnectionError

from .common import SENTINELS, SERVICE, expect, serve

factory: Any = sentinel.Sentinel
group = factory(SENTINELS)
primary, replica = group.master_for(SERVICE, db=1), group.slave_for(SERVICE, db=1)


def step(number: int, previous: int | None) -> None:
    primary.mset({f"a:{number}": number, f"b:{number}": number})
    for written in {number, previous} - {None}:
        keys = [f"a:{written}", f"b:{written}"]
        expect(partial(replica.mget, keys), [str(written).encode()] * 2)


if __name__ == "__main__":
    serve(step, ConnectionError)
