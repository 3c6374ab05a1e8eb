"""gunicorn's threaded worker, changed so that a slow caller holds up no one else and is soon dropped.

gunicorn leaves slow callers to a buffering proxy: its threads read and write with no time limit, so a few half-sent
requests take them all. Here threads are plentiful, each waits only so long for its caller, and what is scarce is a
turn to run the application (`turns.py`), which no thread holds while it waits.
"""

import errno
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from gunicorn.workers.gthread import TConn, ThreadWorker

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

THREADS = 500  # each is started only when all the others are busy
PATIENCE_SECONDS = 10.0
SLOWEST_BYTES_PER_SECOND = 32 * 2**10
LINGER_SECONDS = 5.0


class WebWorker(ThreadWorker):
    def handle(self, conn: TConn) -> object:
        """Answers one request, in a thread of the pool. The result is true if the connection stays open."""
        if not isinstance(conn.sock, TimedSocket):
            conn.sock = TimedSocket(fileno=conn.sock.detach())
            conn.data_ready = True  # or gunicorn would keep a caller that never speaks as long as an idle one
        conn.sock.patience = PATIENCE_SECONDS
        stays_open = super().handle(conn)
        if not stays_open:
            _hang_up(conn.sock)
        return stays_open


class TimedSocket(socket.socket):
    """Gives up on a caller that stalls or trickles.

    Waiting uses up its patience, and each byte that moves earns a little back. So a large body may take as long as
    it needs at a fair rate, and the service's own time is never counted against the caller.
    """

    patience = PATIENCE_SECONDS

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        with self._waiting():
            received = super().recv(size, flags)
        self._earn(len(received))
        return received

    def send(self, data: "ReadableBuffer", flags: int = 0, /) -> int:
        with self._waiting():
            sent = super().send(data, flags)
        self._earn(sent)
        return sent

    def sendall(self, data: "ReadableBuffer", flags: int = 0, /) -> None:
        unsent = memoryview(data)
        while unsent:
            unsent = unsent[self.send(unsent, flags) :]

    def _earn(self, moved_bytes: int) -> None:
        self.patience = min(PATIENCE_SECONDS, self.patience + moved_bytes / SLOWEST_BYTES_PER_SECOND)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        began = time.monotonic()
        self.settimeout(max(self.patience, 0.001))  # a timeout of 0 means something else: never block
        try:
            yield
        except TimeoutError:
            # With this number gunicorn takes the caller for gone, and logs no fault of its own.
            raise TimeoutError(errno.ENOTCONN, "the caller is too slow") from None
        finally:
            self.patience -= time.monotonic() - began


def _hang_up(connection: TimedSocket) -> None:
    """Discards what the caller is still sending, since closing on unread bytes can destroy the reply.

    gunicorn does this too, but for 64 KiB only, and in the one thread that accepts connections, where each silent
    caller would stop everyone for two seconds. Once both directions are shut, it finds nothing to wait for.
    """
    deadline = time.monotonic() + LINGER_SECONDS
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
        while (seconds_left := deadline - time.monotonic()) > 0:
            connection.patience = seconds_left
            if not connection.recv(2**16):
                break
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
