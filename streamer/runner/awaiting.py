"""Calling a user's function, which may be `async`."""

import inspect
from collections.abc import Awaitable, Callable

from streamer.messages.outputs import Run


def call_to_the_end(function: Callable[[Run], object], run: Run) -> None:
    result = function(run)
    if inspect.isawaitable(result):
        import asyncio  # slow to import

        asyncio.run(_awaited(result))


async def _awaited(result: Awaitable[object]) -> None:
    await result
