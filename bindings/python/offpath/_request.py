"""Requests, messages and matching."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from . import _arrays, _mpi, _native
from ._comm import Comm
from ._errors import StateError
from ._resource import Resource, expect, kept_for_good, using


@dataclass(frozen=True)
class MatchInfo:
    """What a send or a receive was paired with."""

    peer: int
    tag: int
    bytes: int
    transport: str


class Request(Resource):
    """What the functions named *_init return. It keeps its arrays alive until it is closed."""

    _FREE = "request_free"

    def __init__(self, _handle: int, _needs: Iterable[Resource], _held: Iterable[object]) -> None:
        self._held = list(_held)
        self._await_queue: Callable[[], None] | None = None  # set by the queue that has its wait
        super().__init__(_handle, _needs)

    def matched(self) -> MatchInfo:
        """For a send or a receive, once it is matched."""
        info = _native.MatchInfo(ctypes.sizeof(_native.MatchInfo))
        with using(self) as (request,):
            _native.call("request_matched", request, ctypes.byref(info))
        return MatchInfo(info.peer, info.tag, info.bytes, info.transport.decode())

    def close(self) -> None:
        """Frees it, after waiting for the queue if that has yet to run the request's wait."""
        try:
            super().close()
        except StateError:
            if self._await_queue is None:
                raise
            self._await_queue()
            super().close()

    def _abandon(self) -> None:
        super().close()

    def _forget(self) -> None:
        if _native.peer_timed_out:
            kept_for_good.extend(self._held)
        self._held = []
        super()._forget()


def _message(function: str, comm: Comm, array: NDArray[Any], peer: int, tag: int) -> Request:
    expect(Comm, comm)
    _arrays.checked(array, "the buffer", written=function == "recv_init")
    envelope = _native.integer(peer, "the peer"), _native.integer(tag, "the tag")
    with using(comm) as (handle,), ExitStack() as scope:
        made = _native.create(function, *_mpi.layout(array, scope), *envelope, handle)
        return Request(made, [comm], [array])


def send_init(comm: Comm, array: NDArray[Any], peer: int, tag: int = 0) -> Request:
    """Local. Sends the array's values in C order, whatever its strides."""
    return _message("send_init", comm, array, peer, tag)


def rsend_init(comm: Comm, array: NDArray[Any], peer: int, tag: int = 0) -> Request:
    """Local. A send whose caller promises, at each start, that the receive has started."""
    return _message("rsend_init", comm, array, peer, tag)


def recv_init(comm: Comm, array: NDArray[Any], peer: int, tag: int = 0) -> Request:
    """Local. Takes MPI.ANY_SOURCE and MPI.ANY_TAG too."""
    return _message("recv_init", comm, array, peer, tag)


def _match(function: str, requests: Sequence[Request], *results: object) -> None:
    expect(Request, *requests)
    with using(*requests) as handles:
        _native.call(function, len(handles), _native.array_of(ctypes.c_void_p, handles), *results)


def match(*requests: Request) -> None:
    """Pairs each request with its peer's for good. Blocks until all are paired, so give a ring's
    sends and receives in one call."""
    _match("match", requests)


def match_start(*requests: Request) -> None:
    """The first half of `match`, which does not block."""
    _match("match_start", requests)


def match_test(*requests: Request) -> bool:
    """Whether a match that was started has paired them all."""
    matched = ctypes.c_bool()
    _match("match_test", requests, ctypes.byref(matched))
    return matched.value


def match_wait(*requests: Request) -> None:
    """The second half of `match`."""
    _match("match_wait", requests)
