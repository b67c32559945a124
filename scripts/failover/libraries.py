"""The libraries, how their applications start, and the settings that are measured.

The Go, Java and Rust applications in apps/ must be built first. GO_REDIS_APPLICATION,
JEDIS_APPLICATION and REDIS_RS_APPLICATION in the environment give the commands that start them.
phpredis needs Debian's php-cli and php-redis.
"""

import json
import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

APPS = Path(__file__).with_name("apps")
COMMANDS = {
    "redis-py": [sys.executable, "-m", f"{__package__}.apps.redis_py"],
    "redis-py-asyncio": [sys.executable, "-m", f"{__package__}.apps.redis_py_asyncio"],
    "ioredis": ["node", str(APPS / "ioredis.cjs")],
    "node-redis": ["node", str(APPS / "node-redis.cjs")],
    "valkey-glide": [sys.executable, "-m", f"{__package__}.apps.valkey_glide"],
    "phpredis": ["php", str(APPS / "phpredis.php")],
}


@dataclass(frozen=True)
class Client:
    """A library with its settings."""

    library: str
    settings: dict[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return f"{self.library} {json.dumps(self.settings)}" if self.settings else self.library

    def command(self, port: int) -> list[str]:
        variable = f"{self.library.upper().replace('-', '_')}_APPLICATION"
        program = COMMANDS.get(self.library) or shlex.split(os.environ.get(variable, ""))
        if not program:
            sys.exit(f"Set {variable} to the built application, or leave {self.library} out.")
        return [*program, str(port), json.dumps(self.settings)]


DEFAULT = [
    Client("redis-py"),
    Client("redis-py-asyncio"),
    Client("ioredis"),
    Client("node-redis"),
    Client("node-redis", {"useReplicas": True}),
    Client("go-redis"),
    Client("jedis"),
    Client("valkey-glide"),
    Client("phpredis"),
    Client("redis-rs"),
]
TUNED: list[Client] = []
