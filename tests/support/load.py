"""A bounded load on a loopback port, from a client light enough to leave the cores to the server."""

import asyncio
import re
import time
from collections import Counter


def hammer(port, body, connections, seconds):
    """Post `body` over and over on each connection, and count the statuses."""
    head = f"POST /v1/determinants HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
    request, statuses = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body, Counter()

    async def client(deadline):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.monotonic() < deadline:
            writer.write(request)
            reply = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
            statuses[int(reply[9:12])] += 1
        writer.close()

    async def clients():
        deadline = time.monotonic() + seconds
        await asyncio.wait_for(asyncio.gather(*(client(deadline) for _ in range(connections))), seconds + 60)

    asyncio.run(clients())
    return statuses
