"""Keep the garbage collector's long pauses out of a service's way.

A full collection visits all that is known of the fleet, which takes seconds at 100,000 GPUs. Python starts
one whenever enough objects have come and gone. Here one runs only once the heap has really grown.
"""

import asyncio
import gc
import sys

_YOUNG = (10_000, 5)  # so that the oldest of the young collections visits at most 50,000 objects
_NEVER = 2**30
_GROWTH = 1.5
_LOOK_EVERY = 5  # seconds


async def tend() -> None:
    gc.set_threshold(*_YOUNG, _NEVER)
    blocks = sys.getallocatedblocks()
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        # Another allocator counts no blocks, and then Python's own rule is safer than none.
        if not blocks:
            gc.set_threshold(*_YOUNG, 10)
        elif (now := sys.getallocatedblocks()) > _GROWTH * blocks:
            gc.collect()
            blocks = sys.getallocatedblocks()
        else:
            blocks = min(blocks, now)
