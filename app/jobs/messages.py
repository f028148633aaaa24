"""What passes between the server and a worker: length-prefixed pickles of these classes, never of a client's making."""

import pickle
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.errors import ProblemError

if TYPE_CHECKING:
    from app.jobs.tasks import Task

LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Start:
    """To a worker. It answers with `Done`, `Deferred` or a `ProblemError`."""

    task: "Task"
    is_brief: bool
    is_small: bool
    """Sure to be quick, so neither its deadline nor its share of the cores is worth a message."""


@dataclass(frozen=True)
class Stop:
    """To a worker: give up the task in hand."""


@dataclass(frozen=True)
class Threads:
    """To a worker: its share of the cores."""

    count: int


@dataclass(frozen=True)
class Granted:
    """To a worker: it has the memory that it asked for. Otherwise it is told to stop."""


@dataclass(frozen=True)
class Ready:
    """From a worker: its kernels are loaded."""


@dataclass(frozen=True)
class Deadline:
    seconds: float


@dataclass(frozen=True)
class Reserve:
    size: float


@dataclass(frozen=True)
class Blame:
    """From a worker: what its death would mean from here on, if not just a crash."""

    problem: ProblemError | None


@dataclass(frozen=True)
class Interim:
    json: bytes


@dataclass(frozen=True)
class Done:
    json: bytes
    method: str = ""


@dataclass(frozen=True)
class Deferred:
    """The task was given up through no fault of its own, and may run again."""


def encode(message: object) -> bytes:
    payload = pickle.dumps(message)
    return LENGTH.pack(len(payload)) + payload
