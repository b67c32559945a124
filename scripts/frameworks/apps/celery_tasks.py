"""Celery with Redis as its broker and its result backend. Each step is a chord."""

# mypy: disable-error-code="import-not-found"
import os

from celery import Celery, chord, exceptions
from kombu.exceptions import OperationalError
from redis.exceptions import ConnectionError

from .common import PATIENCE_SECONDS, SENTINELS, SERVICE, expect, record, serve

if SENTINELS:
    broker, backend = (
        ";".join(f"sentinel://{host}:{port}/{database}" for host, port in SENTINELS)
        for database in (1, 2)
    )
    app = Celery(broker=broker, backend=backend)
    app.conf.broker_transport_options = {"master_name": SERVICE}
    app.conf.result_backend_transport_options = {"master_name": SERVICE}
else:
    app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["SECOND_REDIS_URL"])


def echo(number: int, part: str) -> int:
    record(number, part)
    return number


def add(numbers: list[int], number: int) -> int:
    record(number, "sum")
    return sum(numbers)


echo_task, add_task = app.task(echo, name="echo"), app.task(add, name="add")


def step(number: int, previous: int | None) -> None:
    # Only a failover may drop a job. The first step also waits for the worker to start.
    timeout = PATIENCE_SECONDS if SENTINELS and previous is not None else None
    result = chord(echo_task.s(number, part) for part in ("left", "right"))(add_task.s(number))
    try:
        expect(lambda: result.get(timeout=timeout), 2 * number)
    except exceptions.ChordError as error:
        # That is how a worker's lost connection reaches the client.
        if "ConnectionError" not in str(error):
            raise
        raise ConnectionError(str(error)) from error


if __name__ == "__main__":
    # A worker that loses its connection may drop the job that it was fetching or reporting on.
    serve(step, ConnectionError, OperationalError, exceptions.TimeoutError)
