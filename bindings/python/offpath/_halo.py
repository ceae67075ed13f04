"""Halo exchanges and boundary fills, as requests that are already matched."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _mpi, _native
from ._comm import Comm
from ._errors import ArgumentError
from ._grid import Field
from ._request import Request
from ._resource import expect, using

if TYPE_CHECKING:
    from mpi4py import MPI


def _exchange(
    function: str,
    fields: Sequence[Field],
    shape: str,
    ops: Sequence[MPI.Op | None],
    hints: _mpi.Hints | None,
) -> Request:
    if not fields:
        raise ArgumentError("a halo needs at least one field")
    expect(Field, *fields)
    comm = fields[0]._comm
    with using(comm), ExitStack() as scope:
        with comm._together():
            handles = _native.array_of(ctypes.c_void_p, scope.enter_context(using(*fields)))
            if shape not in _native.SHAPES:
                raise ArgumentError(f'the shape is "star" or "box", not {shape!r}')
            rest = (*map(_mpi.op_handle, ops), _mpi.info_handle(hints, scope))
        made = _native.create(function, len(fields), handles, _native.SHAPES[shape], *rest)
        return Request(made, [comm, *fields], [field._array for field in fields])


def halo_gather_init(
    *fields: Field, shape: Literal["star", "box"] = "star", hints: _mpi.Hints | None = None
) -> Request:
    """Collective. Owners to ghosts: the faces, and with "box" the edges and corners too. The fields
    share one grid, and travel in one message a neighbour."""
    return _exchange("halo_gather_init", fields, shape, [], hints)


def halo_scatter_init(
    *fields: Field,
    shape: Literal["star", "box"] = "star",
    op: MPI.Op | None = None,
    hints: _mpi.Hints | None = None,
) -> Request:
    """Collective. Combines the ghosts into their owners, by default with MPI.SUM."""
    return _exchange("halo_scatter_init", fields, shape, [op], hints)


def halo_fill_init(
    field: Field, sides: Sequence[tuple[ArrayLike | None, ArrayLike | None]]
) -> Request:
    """Local. Fills the ghosts outside the grid; start it behind the gather's wait.

    `sides` has a pair for each axis, for its low and its high end. Each is a value for all
    components or one for each, or "mirror", or None to leave those ghosts as they are.
    """
    expect(Field, field)
    array = field.array
    if len(sides) != field._axes or any(isinstance(pair, str) or len(pair) != 2 for pair in sides):
        raise ArgumentError(f"sides must have a pair for each of the grid's {field._axes} axes")
    values = np.zeros((_native.AXES, 2, *array.shape[field._axes :]), array.dtype)
    boundaries = (_native.Boundary * 2 * _native.AXES)()
    for axis, pair in enumerate(sides):
        for end, side in enumerate(pair):
            if side is None:
                boundaries[axis][end].fill = _native.FILL_NONE
            elif not isinstance(side, str):
                cell = values[axis, end, ...]
                cell[...] = side
                if cell.dtype.kind in "biu" and np.any(cell != side):
                    raise ArgumentError(f"a field of {cell.dtype} cannot hold {side!r}")
                boundaries[axis][end] = _native.Boundary(_native.FILL_VALUE, cell.ctypes.data)
            elif side == "mirror":
                boundaries[axis][end].fill = _native.FILL_MIRROR
            else:
                raise ArgumentError(f'a side is a value, "mirror" or None, not {side!r}')
    with using(field) as (handle,):
        made = _native.create("halo_fill_init", handle, boundaries)
        return Request(made, [field._comm, field], [array])


def _indices(given: ArrayLike) -> NDArray[np.int64]:
    indices = np.asarray(given)
    if indices.ndim != 1 or (indices.size > 0 and indices.dtype.kind not in "iu"):
        raise ArgumentError(f"expected a list of integers, not {given!r}")
    return np.ascontiguousarray(indices, np.int64)


def _index_exchange(
    function: str,
    comm: Comm,
    array: NDArray[Any],
    peers: Mapping[int, tuple[ArrayLike, ArrayLike]],
    ops: Sequence[MPI.Op | None],
    hints: _mpi.Hints | None,
) -> Request:
    expect(Comm, comm)
    with using(comm) as (handle,), ExitStack() as scope:
        with comm._together():
            _arrays.checked(array, "the array", written=True, packed=True)
            if array.ndim == 0 or 0 in array.shape[1:]:
                raise ArgumentError(f"an array of the shape {array.shape} has no entries")
            lists = [
                (_native.integer(rank, "a peer"), _indices(owned), _indices(ghosts))
                for rank, (owned, ghosts) in peers.items()
            ]
            described = [
                _native.IndexPeer(
                    rank, owned.size, ghosts.size, owned.ctypes.data, ghosts.ctypes.data
                )
                for rank, owned, ghosts in lists
            ]
            desc = _native.IndexDesc(
                size=ctypes.sizeof(_native.IndexDesc),
                data=array.ctypes.data,
                entries=len(array),
                type=_mpi.handle(_mpi.datatype(array.dtype, scope)),
                components=_native.integer(math.prod(array.shape[1:]), "an entry's size"),
                peer_count=len(described),
                peers=_native.array_of(_native.IndexPeer, described),
            )
            rest = (*map(_mpi.op_handle, ops), _mpi.info_handle(hints, scope))
        return Request(_native.create(function, handle, ctypes.byref(desc), *rest), [comm], [array])


def index_gather_init(
    comm: Comm,
    array: NDArray[Any],
    peers: Mapping[int, tuple[ArrayLike, ArrayLike]],
    *,
    hints: _mpi.Hints | None = None,
) -> Request:
    """Collective. A gather on an unstructured mesh, whose entries lie along the array's first axis.

    `peers` maps a rank to two lists: the entries that it holds as ghosts, and the entries that are
    ghosts of its own, in the order in which it lists them.
    """
    return _index_exchange("index_gather_init", comm, array, peers, [], hints)


def index_scatter_init(
    comm: Comm,
    array: NDArray[Any],
    peers: Mapping[int, tuple[ArrayLike, ArrayLike]],
    *,
    op: MPI.Op | None = None,
    hints: _mpi.Hints | None = None,
) -> Request:
    """Collective. The other way: combines the ghosts into their owners, by default with MPI.SUM."""
    return _index_exchange("index_scatter_init", comm, array, peers, [op], hints)
