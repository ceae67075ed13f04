"""Named parts of a run, for the report of `offpath run`."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native
from ._comm import Comm
from ._resource import expect, using


@dataclasses.dataclass(frozen=True)
class Metrics:
    """A region's figures. Times are in seconds; efficiencies from 0 to 1, NaN if not measured."""

    entries: int
    elapsed: float
    useful: float
    communicating: float
    late_rank: int
    parallel_efficiency: float
    mpi_parallel_efficiency: float
    mpi_communication_efficiency: float
    mpi_load_balance: float
    mpi_load_balance_in_node: float
    mpi_load_balance_between_nodes: float
    openmp_parallel_efficiency: float
    openmp_serialization_efficiency: float
    openmp_load_balance: float
    openmp_scheduling_efficiency: float
    offload_efficiency: float


@contextmanager
def region(name: str) -> Iterator[None]:
    """Local. Names a `with` block, or a function that it decorates, if there is a report."""
    encoded = _native.text(name, "a region's name")
    _native.call("region_begin", encoded)
    try:
        yield
    finally:
        _native.call("region_end", encoded)


def region_metrics(name: str | None = None, comm: Comm | None = None) -> Metrics:
    """A region's figures so far, or the whole run's. With a `comm` it is collective and over its
    ranks; without, it is local and for this rank alone. Raises StateError without a report."""
    encoded = None if name is None else _native.text(name, "a region's name")
    found = _native.Metrics(ctypes.sizeof(_native.Metrics))
    comms = [] if comm is None else [comm]
    expect(Comm, *comms)
    with using(*comms) as handles:
        _native.call(
            "region_metrics", handles[0] if handles else None, encoded, ctypes.byref(found)
        )
    return Metrics(*(getattr(found, field.name) for field in dataclasses.fields(Metrics)))
