"""redis-py's JSON helper, on a cluster and through the router."""

from typing import Any

from redis import Redis
from redis.cluster import RedisCluster

from .common import HOST, Cluster, expect
from .plain import ROUTER

ORDER = {"id": 7, "paid": False, "note": "é", "items": [{"sku": "a", "price": 19.99}]}


def exercise(json: Any, key: str, other: str) -> None:
    expect(json.set(key, "$", ORDER), True)
    expect(json.get(key, "$"), [ORDER])
    expect(json.arrappend(key, "$.items", {"sku": "b", "price": 5}), [2])
    expect(json.get(key, "$.items[?(@.price<10)].sku"), ["b"])
    expect(json.numincrby(key, "$.id", 1), [8])
    expect(json.toggle(key, "$.paid"), [1])
    expect(json.strappend(key, "!", "$.note"), [3])
    expect(json.merge(key, "$", {"note": None}), True)
    expect(json.objlen(key), 3)
    expect(json.debug("MEMORY", key) > 0, True)
    expect(json.mset([(key, "$.id", 9), (other, "$", {"id": 10})]), True)
    expect(json.mget([other, key], "$.id"), [[10], [9]])
    expect(json.pipeline(transaction=False).arrlen(key, ".items").delete(key).execute(), [2, 1])
    expect(json.forget(other), 1)


def redis_py(cluster: Cluster) -> str:
    for protocol in (2, 3):
        direct: Any = RedisCluster(host=HOST, port=cluster.port, protocol=protocol)
        exercise(direct.json(), "{order}:1", "{order}:2")
        routed: Any = Redis(HOST, cluster.port + ROUTER, protocol=protocol)
        exercise(routed.json(), "order:a", "order:b")
    return "JSON on a cluster and through the router, in RESP2 and RESP3"
