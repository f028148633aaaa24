"""What passes between the server and a worker: length-prefixed pickles of these classes, never of a client's making."""

import pickle
import struct
from dataclasses import dataclass

from app.errors import ProblemError

LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Threads:
    """To a worker: its share of the cores."""

    count: int


@dataclass(frozen=True)
class Ready:
    """From a worker: its kernels are loaded."""


@dataclass(frozen=True)
class Accepted:
    """From a worker: a death from here on may be the task's doing."""


@dataclass(frozen=True)
class Deadline:
    seconds: float


@dataclass(frozen=True)
class Blame:
    """From a worker: what its death would mean from here on, if not just a crash."""

    problem: ProblemError | None


@dataclass(frozen=True)
class Interim:
    json: bytes


@dataclass(frozen=True)
class Finished:
    outcome: bytes | ProblemError


def encode(message: object) -> bytes:
    payload = pickle.dumps(message)
    return LENGTH.pack(len(payload)) + payload
