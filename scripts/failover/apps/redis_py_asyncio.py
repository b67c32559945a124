"""redis-py, with a task for each request. It only increments."""

import asyncio
from typing import Any

from redis.asyncio import RedisCluster

from .protocol import HOST, PORT, SETTINGS, Commands, answer, requests


async def main() -> None:
    client: Any = await RedisCluster(host=HOST, port=PORT, **SETTINGS)
    loop = asyncio.get_running_loop()

    async def increment(commands: Commands) -> None:
        replies = (client.incr(key) for key, _ in commands)
        answer(commands, await asyncio.gather(*replies, return_exceptions=True))

    def serve() -> None:
        for _, commands in requests():
            asyncio.run_coroutine_threadsafe(increment(commands), loop)

    await asyncio.to_thread(serve)


asyncio.run(main())
