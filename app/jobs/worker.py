"""A worker process: it runs one task at a time, and exits the moment the server's end of its pipe closes."""

import gc
import logging
import os
import pickle
import queue
import sys
import threading
from typing import Any, BinaryIO

import numpy as np

from app.errors import ProblemError, storage_failure
from app.jobs.messages import LENGTH, Accepted, Finished, Ready, Threads, encode
from app.jobs.tasks import Send, Task
from app.jobs.warm_up import warm_up
from app.linalg import threads
from app.linalg.budget import OutOfTimeError, out_of_time
from app.settings import Settings

logger = logging.getLogger("detserve.worker")

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # The real standard output carries messages; whatever a library prints goes to the log instead.
    outbox = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, inbox), daemon=True).start()

    def send(message: object) -> None:
        outbox.write(encode(message))
        outbox.flush()

    settings = inbox.get()
    warm_up()
    # Readers make millions of small objects and no cycles, so collect between tasks, and skip what start-up made.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    send(Ready())
    while True:
        task = inbox.get()
        send(Accepted())
        send(Finished(_outcome(task, settings, send)))
        del task
        gc.collect()


def _listen(pipe: BinaryIO, inbox: "queue.SimpleQueue[Any]") -> None:
    try:
        while prefix := pipe.read(LENGTH.size):
            message = pickle.loads(pipe.read(*LENGTH.unpack(prefix)))
            if isinstance(message, Threads):
                threads.set_count(message.count)
            else:
                inbox.put(message)
    finally:
        os._exit(0)


def _outcome(task: Task, settings: Settings, send: Send) -> bytes | ProblemError:
    try:
        # Overflow and the like are looked for in results, where they can be explained.
        with np.errstate(all="ignore"):
            return task.run(settings, send)
    except ProblemError as problem:
        return problem
    except OutOfTimeError:
        return out_of_time()
    except MemoryError:
        return ProblemError("too_large", "The job ran out of memory. Use a sampling method, or a smaller matrix.")
    except OSError as error:
        logger.exception("The data folder failed")
        return storage_failure(error)
    except Exception:
        logger.exception("A task failed")
        return ProblemError("internal_error", "The job met a fault in the server, which has been logged.")


if __name__ == "__main__":
    main()
