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


GO_REDIS_NOTIFIED = {"MaintNotificationsConfig": "auto"}
REDIS_PY_TUNED = {
    "socket_timeout": 0.25,
    "socket_connect_timeout": 0.25,
    "topology_refresh_min_interval": 0.05,
}
NODE_REDIS_REFRESHING = {"topologyRefreshOnReconnectionAttemptStrategy": 50}
# Pings keep an idle socket from timing out, and by default one that has is never opened again.
NODE_REDIS_TIMING_OUT = {
    "defaults": {"pingInterval": 200, "socket": {"socketTimeout": 500, "reconnectStrategy": 100}}
}
IOREDIS_REFRESHING = {
    "slotsRefreshInterval": 250,
    "slotsRefreshTimeout": 200,
    "redisOptions": {"disconnectTimeout": 100},
}
GO_REDIS_RELOADING = {
    "ClusterStateReloadInterval": "250ms",
    "DialTimeout": "100ms",
    "ReadTimeout": "250ms",
}

DEFAULT = [
    Client("redis-py"),
    Client("redis-py-asyncio"),
    Client("ioredis"),
    Client("node-redis"),
    Client("node-redis", {"useReplicas": True}),
    Client("go-redis"),
    # Without this, its cluster client asks for notifications and then ignores them.
    Client("go-redis", GO_REDIS_NOTIFIED),
    Client("jedis"),
    Client("valkey-glide"),
    Client("phpredis"),
    Client("redis-rs"),
]
# These help even a client that nobody tells.
TUNED = [
    Client("redis-py", REDIS_PY_TUNED),
    Client("redis-py-asyncio", REDIS_PY_TUNED),
    Client("ioredis", IOREDIS_REFRESHING),
    Client("node-redis", {**NODE_REDIS_REFRESHING, **NODE_REDIS_TIMING_OUT}),
    Client("node-redis", {"useReplicas": True, **NODE_REDIS_REFRESHING}),
    Client("go-redis", GO_REDIS_RELOADING),
    Client(
        "jedis",
        {"timeoutMillis": 200, "maxAttempts": 20, "maxTotalRetriesDuration": 3000, "maxTotal": 64},
    ),
    Client("valkey-glide", {"advanced_config": {"connection_timeout": 250}}),
    Client("phpredis", {"timeout": 0.25, "read_timeout": 0.25}),
    Client(
        "redis-rs",
        {
            "user_timeout": 250,
            "connection_timeout": 100,
            "response_timeout": 250,
            "overall_response_timeout": 3000,
            "min_retry_wait": 10,
            "max_retry_wait": 100,
        },
    ),
]
