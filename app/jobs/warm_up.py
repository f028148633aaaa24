"""Everything that a worker would otherwise do during its first job."""

import ctypes
import functools
import platform
import threading

# Between them, these import every kernel that a job can reach.
from app.estimation import batches, curves  # noqa: F401
from app.linalg import threads
from app.linalg.compiled import compile_kernels

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_warming = threading.Lock()


def warm_up() -> None:
    """Any thread may call this, and at any time."""
    with _warming:
        _warm_up()


@functools.cache
def _warm_up() -> None:
    compile_kernels()
    threads.take_over_blas()
    # By default glibc returns each block of probes to the system, and the next one pays for its pages again.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
