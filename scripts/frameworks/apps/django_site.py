"""Django with django-redis for its cache and, in another database, its sessions."""

# mypy: disable-error-code="import-not-found"
import os
from typing import Any

import django
from django.conf import settings
from django.contrib.sessions.backends.base import UpdateError
from django.core.cache import cache
from django.http import JsonResponse
from django.test import Client
from django.urls import path
from redis.exceptions import ConnectionError

from .common import SENTINELS, SERVICE, expect, serve

STEPS_PER_CLEARING = 25


def redis_cache(variable: str, database: int) -> dict[str, object]:
    backend = {"BACKEND": "django_redis.cache.RedisCache"}
    if not SENTINELS:
        return {**backend, "LOCATION": os.environ[variable]}
    options = {
        "CLIENT_CLASS": "django_redis.client.SentinelClient",
        "CONNECTION_FACTORY": "django_redis.pool.SentinelConnectionFactory",
        "SENTINELS": SENTINELS,
    }
    return {**backend, "LOCATION": f"redis://{SERVICE}/{database}", "OPTIONS": options}


def visit(request: Any, number: int) -> Any:
    request.session[f"step-{number % 5}"] = number
    return JsonResponse(dict(request.session))


urlpatterns = [path("<int:number>", visit)]
settings.configure(
    SECRET_KEY="for this check alone",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    SESSION_CACHE_ALIAS="sessions",
    CACHES={"default": redis_cache("REDIS_URL", 1), "sessions": redis_cache("SECOND_REDIS_URL", 2)},
)
django.setup()
browser = Client()


def step(number: int, previous: int | None) -> None:
    session = browser.get(f"/{number}").json()
    if previous is not None:
        expect(lambda: cache.get(f"done:{previous}"), previous)
        # Django takes a session that it cannot read for a new one.
        if not SENTINELS:
            expect(lambda: session[f"step-{previous % 5}"], previous)
    pages = {f"page:{number}:{name}": name for name in "abc"}
    cache.set_many(pages)
    expect(lambda: cache.get_many(pages), pages)
    with cache.lock(f"lock:{number}"):
        cache.set(f"count:{number}", number)
        count = cache.incr(f"count:{number}")
    expect(lambda: count, number + 1)

    def delete_pages() -> object:
        cache.delete_pattern(f"page:{number}:*")
        return cache.get_many(pages)

    # Under Sentinel, a SCAN that goes on at a new primary can miss keys, as with Redis.
    expect(delete_pages, {})
    if not SENTINELS and number % STEPS_PER_CLEARING == 0:
        cache.clear()
        expect(lambda: cache.keys("*"), [])
    cache.set(f"done:{number}", number)


if __name__ == "__main__":
    serve(step, ConnectionError, UpdateError)
