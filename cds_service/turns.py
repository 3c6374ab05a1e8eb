"""Lets only a few of a web worker's many threads run the application at once.

More would share out the same processor and database connections, and every hook would spend its deadline waiting.
"""

import threading
from collections import deque
from collections.abc import Iterable
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

TURNS = 8


def taking_turns(app: WSGIApplication) -> WSGIApplication:
    """No turn is held while a body arrives or a reply is sent, since the caller sets the pace of both."""
    turns = _Turns()

    def in_turn(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["wsgi.input"] = _ReadOutOfTurn(environ["wsgi.input"], turns)
        turns.take()
        try:
            return app(environ, start_response)
        finally:
            turns.give_back()

    return in_turn


class _Turns:
    """First come, first served. A `Semaphore` lets newcomers go first, which doubles the slowest hooks' time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free = TURNS
        self._waiting: deque[threading.Event] = deque()

    def take(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            called = threading.Event()
            self._waiting.append(called)
        called.wait()

    def give_back(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


class _ReadOutOfTurn:
    """A request's body. It has only `read`, which is all that `bodies.py` uses."""

    def __init__(self, body: InputStream, turns: _Turns) -> None:
        self._body = body
        self._turns = turns

    def read(self, size: int) -> bytes:
        self._turns.give_back()
        try:
            return self._body.read(size)
        finally:
            self._turns.take()
