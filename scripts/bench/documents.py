"""Typical JSON documents. Ids and free text differ in each; names and categories recur."""

import json
import string
from collections.abc import Callable
from random import Random
from typing import NamedTuple

CITIES = ("London", "Lisbon", "Nairobi", "Osaka", "São Paulo", "Toronto", "Wellington")
TAGS = ("new", "sale", "outdoor", "kitchen", "refurbished", "bestseller", "limited")


class Kind(NamedTuple):
    name: str
    make: Callable[[Random], object]
    #: How many make a data set.
    copies: int
    #: The path of a number in it.
    field: str

    def text(self, number: int) -> bytes:
        return compact(self.make(Random(number)))


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def word(random: Random) -> str:
    return "".join(random.choices(string.ascii_lowercase, k=random.randint(3, 9)))


def address(random: Random) -> object:
    return {
        "street": f"{random.randint(1, 300)} {word(random)} Road",
        "city": random.choice(CITIES),
        "postcode": str(random.randint(10_000, 99_999)),
        "location": {"lat": round(random.uniform(-80, 80), 5), "lon": round(random.random(), 5)},
    }


def profile(random: Random) -> object:
    return {
        "id": random.getrandbits(32),
        "name": f"{word(random)} {word(random)}",
        "email": f"{word(random)}@example.com",
        "created_at": 1_700_000_000 + random.getrandbits(24),
        "verified": random.random() < 0.8,
        "plan": random.choice(("free", "team", "enterprise")),
        "address": address(random),
        "preferences": {"language": "en", "theme": "dark", "newsletter": False, "page_size": 50},
        "roles": random.sample(("reader", "editor", "billing", "admin"), 2),
        "login_count": random.randint(0, 5000),
    }


def product(random: Random) -> object:
    return {
        "sku": f"SKU-{random.getrandbits(32):08x}",
        "title": " ".join(word(random) for _ in range(3)),
        "price": random.randint(100, 50_000) / 100,
        "quantity": random.randint(1, 9),
        "in_stock": random.random() < 0.9,
        "tags": random.sample(TAGS, 2),
        "dimensions": {side: random.randint(1, 200) for side in ("width", "height", "depth")},
    }


def order(random: Random, items: int = 10) -> object:
    return {
        "order_id": f"{random.getrandbits(128):032x}",
        "status": random.choice(("pending", "paid", "shipped", "delivered")),
        "customer": profile(random),
        "items": [product(random) for _ in range(items)],
        "total": random.randint(100, 500_000) / 100,
    }


def article(random: Random) -> object:
    """Mostly its own text, which no encoding short of compression makes smaller."""
    body = " ".join(word(random) for _ in range(400))
    return {"title": word(random), "author": profile(random), "body": body, "views": 0}


def embedding(random: Random) -> object:
    """Mostly floats, which RedisJSON holds in an array without tags."""
    vector = [round(random.gauss(0, 0.1), 8) for _ in range(384)]
    return {"id": random.getrandbits(32), "source": word(random), "vector": vector}


RECORDS = [
    Kind("profile", profile, 20_000, "$.login_count"),
    Kind("order", order, 5_000, "$.items[7].quantity"),
    Kind("catalogue", lambda random: order(random, 150), 400, "$.items[100].quantity"),
]
KINDS = [
    *RECORDS,
    Kind("article", article, 2_000, "$.views"),
    Kind("embedding", embedding, 2_000, "$.id"),
]
