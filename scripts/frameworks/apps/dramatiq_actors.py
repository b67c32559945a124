"""Dramatiq with its Redis broker."""

# mypy: disable-error-code="import-not-found"
import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from .common import record, serve

dramatiq.set_broker(RedisBroker(url=os.environ["REDIS_URL"]))
actor = dramatiq.actor(record)


def step(number: int, _: int | None) -> None:
    actor.send(number, "now")
    actor.send_with_options(args=(number, "later"), delay=50)


if __name__ == "__main__":
    serve(step)
