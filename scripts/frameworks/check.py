"""Runs frameworks through a router and through Sentinel, while shards change under them."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ..harness.fleet import Fleet, address, are_settled, running_fleet
from ..harness.resp import Connection
from ..harness.servers import running, wait_until
from .application import Application, Load, loaded

APPS = Path(__file__).with_name("apps")
SERVICE = "mymaster"
# Whole databases, whose homes start out on different shards.
DATABASES = (1, 2)
# Between one disturbance and the next.
STEPS = 10
ROUTER = 20
SUPERVISOR = ["sh", "-c", 'until "$@"; do :; done', "supervisor"]


def python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-W", "ignore", "-m", module, *arguments]


def own(name: str) -> str:
    return f"{__package__}.apps.{name}"


CELERY = Application(
    python(own("celery_tasks")),
    python("celery", "--quiet", "--app", own("celery_tasks"), "worker", "--concurrency", "2"),
    parts=("left", "right", "sum"),
)
DJANGO = Application(python(own("django_site")))
THROUGH_ROUTER = {
    "sidekiq": Application(
        ["ruby", f"{APPS}/sidekiq.rb"],
        ["sidekiq", "-r", f"{APPS}/sidekiq.rb", "-q", "urgent", "-q", "default"],
        parts=("urgent", "default", "scheduled"),
    ),
    "celery": CELERY,
    "django-redis": DJANGO,
    "laravel": Application(
        ["php", f"{APPS}/laravel.php"],
        ["php", f"{APPS}/laravel.php", "work"],
        parts=("now", "later"),
    ),
    "dramatiq": Application(
        python(own("dramatiq_actors")),
        python("dramatiq", own("dramatiq_actors"), "--processes", "2"),
        parts=("now", "later"),
        chatter=r".* \[INFO\] .*",
    ),
    "bullmq": Application(
        ["node", f"{APPS}/bullmq.js"],
        ["node", f"{APPS}/bullmq.js", "work"],
        parts=("left", "right", "parent"),
    ),
}
THROUGH_SENTINEL = {
    "django-redis-sentinel": DJANGO,
    "predis-sentinel": Application(["php", f"{APPS}/predis.php"]),
    # Celery 5.7.0's worker may exit when its broker goes away while it holds jobs, on Redis too.
    "celery-sentinel": replace(CELERY, worker=[*SUPERVISOR, *CELERY.worker]),
    "redis-py-sentinel": Application(python(own("replica_reads"))),
}


def expect_flawless(load: Load) -> str:
    expected, jobs = load.expected_jobs(), load.jobs()
    faults = {
        "complaints": load.complaints(),
        "interrupted steps": load.interrupted,
        "lost jobs": expected - jobs,
        "repeated jobs": jobs - expected,
    }
    if found := {kind: fault for kind, fault in faults.items() if fault}:
        raise AssertionError(f"{found!r:.4000}")
    return f"{len(load.completed)} steps and {jobs.total()} jobs"


def urls(port: int) -> dict[str, str]:
    first, second = (f"redis://{address(port)}/{number}" for number in DATABASES)
    return {"REDIS_URL": first, "SECOND_REDIS_URL": second}


def flush(port: int) -> None:
    with closing(Connection(port)) as connection:
        connection.call("FLUSHALL")


def settle(fleet: Fleet) -> None:
    wait_until(lambda: are_settled(fleet.operate("status")["shards"]), "replicas to be in sync")


def through_router(fleet: Fleet, port: int, application: Application, rounds: int) -> str:
    flush(port)
    with loaded(application, urls(port), fleet.home) as load:
        load.advance(STEPS)
        for turn in range(rounds):
            for index, number in enumerate(DATABASES):
                home = fleet.operate("database")[number]
                settle(fleet)
                fleet.operate(f"failover --shard {home['shard']}")
                load.advance(STEPS)
                shards = fleet.operate("status")["shards"]
                target = shards[home["shard"] % len(shards)]["nodes"][0]["id"]
                mode = ("keys", "atomic")[(turn + index) % 2]
                fleet.operate(f"reshard --slots {home['home_slot']} --to {target} --mode {mode}")
                load.advance(STEPS)
    changes = rounds * len(DATABASES)
    return f"{expect_flawless(load)} across {changes} switchovers and {changes} moves"


def through_sentinel(fleet: Fleet, application: Application, rounds: int) -> str:
    """A Sentinel client loses its connection at each change, and must then carry on by itself."""

    def ports() -> list[int]:
        [shard] = fleet.operate("status")["shards"]
        return [int(node["address"].rpartition(":")[2]) for node in shard["nodes"]]

    def replica_hits() -> int:
        hits = 0
        for port in ports()[1:]:
            with closing(Connection(port)) as replica:
                hits += int(replica.info("stats")["keyspace_hits"])
        return hits

    flush(ports()[0])
    settings = {"SENTINELS": ",".join(map(address, fleet.coordinators))}
    hits = replica_hits()
    with loaded(application, settings, fleet.home) as load:
        load.advance(STEPS)
        if load.interrupted or load.complaints():
            raise AssertionError("trouble before any failover")
        if not application.worker and replica_hits() - hits < STEPS:
            raise AssertionError("the reads did not go to a replica")
        for _ in range(rounds):
            with closing(Connection(fleet.coordinators[0])) as sentinel:
                sentinel.call(f"SENTINEL FAILOVER {SERVICE}")
            load.advance(STEPS)
            settle(fleet)
            primary = ports()[0]
            fleet.processes[primary].kill()
            fleet.processes[primary].wait()
            load.advance(STEPS)
            fleet.revive(primary)
            settle(fleet)
    changes = f"{rounds} switchovers and {rounds} crashes"
    return f"{len(load.completed)} steps across {changes}, which interrupted {load.interrupted}"


def on_redis(server: str, application: Application) -> str:
    with (
        running([server]) as redis,
        tempfile.TemporaryDirectory() as home,
    ):
        with loaded(application, urls(redis.port), Path(home)) as load:
            load.advance(5 * STEPS)
        return expect_flawless(load)


def create(fleet: Fleet, options: str = "") -> None:
    """With a long failure timeout, so that a busy machine adds no failovers of its own."""
    fleet.operate(f"create {' '.join(map(address, fleet.nodes))} --failure-timeout 10s {options}")


@contextmanager
def routed_fleet(binary: Path, port: int) -> Iterator[Fleet]:
    with running_fleet(binary, port, 6) as fleet:
        create(fleet)
        peers = ",".join(map(address, fleet.coordinators))
        fleet.spawn(port + ROUTER, *f"router --port {port + ROUTER} --coordinators {peers}".split())
        fleet.await_start(port + ROUTER)
        yield fleet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slotwise", type=Path)
    parser.add_argument("--port", type=int, default=7001)
    parser.add_argument("--rounds", type=int, default=10, help="how often each change is made")
    parser.add_argument("--only", action="append", choices=[*THROUGH_ROUTER, *THROUGH_SENTINEL])
    parser.add_argument("--redis", help="run the router's applications on this server instead")
    arguments = parser.parse_args()
    binary, port, rounds = arguments.slotwise, arguments.port, arguments.rounds
    routed, watched = (
        {name: it for name, it in checks.items() if name in (arguments.only or checks)}
        for checks in (THROUGH_ROUTER, THROUGH_SENTINEL)
    )
    if arguments.redis:
        for name, application in routed.items():
            print(f"{name}: {on_redis(arguments.redis, application)}", flush=True)
        return
    if routed:
        with routed_fleet(binary, port) as fleet:
            for name, application in routed.items():
                outcome = through_router(fleet, port + ROUTER, application, rounds)
                print(f"{name}: {outcome}", flush=True)
    if watched:
        with running_fleet(binary, port, 3) as fleet:
            # So that a crash loses no acknowledged write, and the applications can insist on each.
            create(fleet, f"--replicas 2 --durability replicated --sentinel-name {SERVICE}")
            for name, application in watched.items():
                print(f"{name}: {through_sentinel(fleet, application, rounds)}", flush=True)


if __name__ == "__main__":
    main()
