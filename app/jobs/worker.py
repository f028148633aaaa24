"""A worker process: it runs one task at a time, and exits the moment the server's end of its pipe closes."""

import gc
import os
import pickle
import queue
import sys
import threading
from contextlib import suppress
from typing import Any, BinaryIO

from app import logs
from app.jobs.messages import LENGTH, Granted, Ready, Reserve, Start, Stop, Threads, encode
from app.jobs.tasks import Send
from app.jobs.warm_up import warm_up
from app.linalg import threads
from app.linalg.budget import Abandoned, Overseer

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
_UNRESERVED_BYTES = 2**26
_BRIEF_MODELLED_SECONDS = 0.5
# Workers give way to the server, which must answer while they fill the cores, even when it has just woken one.
_NICENESS = 5


class _Attempt(Overseer):
    def __init__(self, start: Start, send: Send) -> None:
        self.start, self._send, self._reserved = start, send, float(_UNRESERVED_BYTES)
        self.is_stopped, self._asking = False, threading.Lock()
        self.answers: queue.SimpleQueue[object] = queue.SimpleQueue()

    def send(self, message: object) -> None:
        if not self.start.is_small:
            self._send(message)

    def check(self) -> None:
        if self.is_stopped:
            raise Abandoned

    def expect(self, seconds: float) -> None:
        if self.start.is_brief and seconds > _BRIEF_MODELLED_SECONDS:
            raise Abandoned

    def reserve(self, size: float) -> None:
        with self._asking:
            self.check()
            if size > self._reserved:
                self._send(Reserve(size))
                self.answers.get()
                self.check()
                self._reserved = size


def main() -> None:
    # The real standard output carries messages; whatever a library prints goes to the log instead.
    outbox = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    logs.configure()
    os.nice(_NICENESS)
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    def send(message: object) -> None:
        outbox.write(encode(message))
        outbox.flush()

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, inbox, send), daemon=True).start()
    settings = inbox.get()
    warm_up()
    # Readers make millions of small objects and no cycles, so collect between tasks, and skip what start-up made.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    send(Ready())
    while True:
        attempt = inbox.get()
        send(attempt.start.task.outcome(settings, attempt.send, attempt))
        gc.collect()


def _listen(pipe: BinaryIO, inbox: "queue.SimpleQueue[Any]", send: Send) -> None:
    try:
        while prefix := pipe.read(LENGTH.size):
            match message := pickle.loads(pipe.read(*LENGTH.unpack(prefix))):
                case Start():
                    inbox.put(attempt := _Attempt(message, send))
                case Stop() | Granted():
                    attempt.is_stopped |= isinstance(message, Stop)
                    attempt.answers.put(message)
                case Threads(count):
                    threads.set_count(count)
                case _:
                    inbox.put(message)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
