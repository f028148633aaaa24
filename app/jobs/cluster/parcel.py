"""A job's prepared sampler, packed for other workers.

Each could prepare its own, but that takes as long again, and another kind of processor would round its way to a
slightly different one, whose blocks would not add up with the leader's.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any, SupportsIndex

import cloudpickle
import numpy as np

from app.jobs.cluster.host import OnCluster
from app.linalg.budget import Budget

_ALIGNMENT = 16


class Parcel:
    """Packed at once, because drawing fills the sampler's caches. Its arrays are shared, not copied.

    It tells Dask no size. Dask drops idle copies, and would never fetch a large one again for a single short task.
    """

    def __init__(self, draw: Callable[[Any], Any]) -> None:
        self.draw = draw
        self._buffers: list[pickle.PickleBuffer] = []
        _Packer(packed := io.BytesIO(), protocol=5, buffer_callback=self._buffers.append).dump(draw)
        self._packed = packed.getvalue()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _unpack, (self._packed, self._buffers)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Budget):
            # Its clock and its overseer mean nothing on another machine. The leader keeps the deadline.
            return Budget, (value.seconds, value.memory, OnCluster())
        return super().reducer_override(value)


def _unpack(packed: bytes, buffers: list[Any]) -> Parcel:
    # Dask may deliver buffers end to end, and kernels take only aligned arrays.
    arrays = (np.frombuffer(buffer, np.uint8) for buffer in buffers)
    return Parcel(
        pickle.loads(packed, buffers=[each.copy() if each.ctypes.data % _ALIGNMENT else each for each in arrays])
    )
