"""A route gets a request's body whole or not at all.

Left to itself, Werkzeug ends a chunked body at the size limit, and one with a `Content-Length` wherever the caller
stopped, and hands over either as if it were complete.
"""

from io import BufferedReader, BytesIO, RawIOBase
from typing import IO

from flask import Flask, Request, Response
from werkzeug.exceptions import ClientDisconnected, HTTPException, RequestEntityTooLarge, RequestTimeout
from werkzeug.utils import cached_property

from cds_service.hooks.messages import HookError

# The board reads a form before it knows who sent it, so strangers could fill the memory with large ones.
MOST_FORM_BYTES = 2**20


def take_only_whole_bodies(app: Flask) -> None:
    """The limit is the app's `MAX_CONTENT_LENGTH`."""
    app.request_class = _WholeBodyRequest
    for refusal in (RequestEntityTooLarge, RequestTimeout, ClientDisconnected):
        app.register_error_handler(refusal, _as_outcome)


class _WholeBodyRequest(Request):
    @cached_property
    def stream(self) -> IO[bytes]:
        """Behind `get_data`, `form` and `json`. It is read on first use, so after a hook's token has been checked."""
        most_bytes = MOST_FORM_BYTES if self.blueprint == "board" else self.max_content_length
        assert most_bytes is not None
        too_large = RequestEntityTooLarge(f"the body is over {most_bytes // 2**20} MiB")

        if self.content_length is not None:
            if self.content_length > most_bytes:
                raise too_large
            body = self._read(self.content_length)
            if len(body) < self.content_length:
                raise ClientDisconnected("the body was cut off")
        elif self.environ.get("wsgi.input_terminated"):  # chunked: the server finds the end
            body = self._read(most_bytes + 1)
            if len(body) > most_bytes:
                raise too_large
        else:
            body = b""
        return BytesIO(body)

    def _read(self, size: int) -> bytes:
        """Gives fewer bytes only if the body ends first."""
        source = self.environ["wsgi.input"]
        if isinstance(source, RawIOBase):  # as the demo's server gives; a raw read may stop early
            source = BufferedReader(source)
        try:
            return bytes(source.read(size))
        except TimeoutError:
            raise RequestTimeout("the body came too slowly") from None
        except Exception:  # the servers' errors for a broken chunk or trailer have no other base in common
            raise ClientDisconnected("the body was cut off, or its chunks are malformed") from None


def _as_outcome(refusal: HTTPException) -> Response:
    error = HookError(refusal.code or 400, refusal.description or refusal.name)
    return Response(error.outcome(), error.status, mimetype="application/fhir+json")
