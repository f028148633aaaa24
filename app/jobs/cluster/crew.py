"""The workers that draw one job's blocks."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from distributed import KilledWorker, get_client, get_worker, secede
from distributed.client import FutureCancelledError

from app.jobs.cluster.host import killed_workers
from app.jobs.cluster.parcel import Parcel
from app.jobs.warm_up import warm_up
from app.linalg.budget import Abandoned, Drawing

_TASK_SECONDS = 0.15
_POLL_SECONDS, _LOOKING_SECONDS = 0.1, 1.0
# For each thread: tasks under way, and those plus the finished ones that wait for an earlier one.
_UNDER_WAY, _AHEAD = 2, 16


class Crew:
    """A worker joins only once it is warm and has the sampler, so one that is slow or busy holds up no block."""

    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._client: Any = get_client()
        self._parcel = self._client.scatter(Parcel(drawing.draw), hash=False)  # type: ignore[no-untyped-call]
        self._members = {get_worker().address}
        self._invitations: dict[str, Any] = {}
        self._threads: dict[str, int] = {}
        self._drawn: deque[Any] = deque()
        self._news, self._next_look = threading.Event(), 0.0

    def blocks(self, schedule: Iterator[Any]) -> Iterator[Any]:
        secede()  # type: ignore[no-untyped-call]
        while True:
            self._news.clear()
            self._drawing.budget.check_time()
            self._recruit()
            self._hand_out(schedule)
            if self._drawn[0].done():
                yield from _blocks_of(self._drawn.popleft())
            else:
                self._news.wait(_POLL_SECONDS)

    def dismiss(self) -> None:
        """Dask stops the tasks, and frees the copies, whose futures are released."""
        for future in (*self._drawn, *self._invitations.values(), self._parcel):
            future.release()

    def _recruit(self) -> None:
        joined = {address for address, future in self._invitations.items() if future.status == "finished"}
        looks = time.monotonic() > self._next_look
        if looks:
            self._threads, self._next_look = self._client.nthreads(), time.monotonic() + _LOOKING_SECONDS
        if looks or not joined <= self._members:
            self._members |= joined
            # Each member can pass the sampler on, so the crew doubles, and no one network link carries every copy.
            for address in islice(self._threads.keys() - self._members - self._invitations.keys(), len(self._members)):
                self._invitations[address] = self._submit(_join, [address])

    def _hand_out(self, schedule: Iterator[Any]) -> None:
        threads = max(sum(self._threads.get(address, 0) for address in self._members), 1)
        under_way = sum(not future.done() for future in self._drawn)
        each = max(1, int(_TASK_SECONDS / self._drawing.block_seconds))
        for _ in range(min(_UNDER_WAY * threads - under_way, _AHEAD * threads - len(self._drawn))):
            if planned := list(islice(schedule, each)):
                self._drawn.append(self._submit(_draw_blocks, list(self._members), planned))

    def _submit(self, function: Any, workers: list[str], *arguments: Any) -> Any:
        # Among equals a worker takes the newest task first, which would starve the block that the tally waits for.
        options = {"workers": workers, "priority": -time.time_ns(), "pure": False}
        future, news = self._client.submit(function, self._parcel, *arguments, **options), self._news
        future.add_done_callback(lambda _: news.set())
        return future


def _join(parcel: Parcel) -> None:
    warm_up()


def _draw_blocks(parcel: Parcel, planned: list[Any]) -> list[Any] | None:
    """None if the leader no longer wants them."""
    with np.errstate(all="ignore"), suppress(Abandoned):
        return list(map(parcel.draw, planned))
    return None


def _blocks_of(future: Any) -> list[Any]:
    try:
        blocks: list[Any] | None = future.result()
    except FutureCancelledError:
        # Every copy of the sampler is lost, so the job starts again.
        raise Abandoned from None
    except KilledWorker:
        raise killed_workers() from None
    if blocks is None:
        raise Abandoned
    return blocks
