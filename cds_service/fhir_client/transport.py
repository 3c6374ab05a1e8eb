"""HTTP that reaches one base URL and no other, under a deadline, with retries."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http.cookiejar import DefaultCookiePolicy
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from cds_service.fhir_client.errors import FhirError, UnreachableError

LONGEST_REQUEST_SECONDS = 30
MOST_RESPONSE_BYTES = 64 * 2**20
"""After unpacking."""
TOO_SLOW = "the FHIR server did not answer in time"

_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Over every request, retry and wait inside the block. An outer deadline still holds."""
    outer = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(outer)


def time_to_deadline() -> float:
    return _deadline.get() - time.monotonic()


def seconds_left(after_waiting: float = 0) -> float:
    """Raises when there are none."""
    left = time_to_deadline() - after_waiting
    if left <= 0:
        raise UnreachableError(TOO_SLOW)
    return left


class _RetryInTime(urllib3.Retry):
    def sleep(self, response: urllib3.BaseHTTPResponse | None = None) -> None:
        seconds_left((response and self.get_retry_after(response)) or self.get_backoff_time())
        super().sleep(response)


class Transport:
    def __init__(self, base: str) -> None:
        retry = _RetryInTime(
            total=3, backoff_factor=0.1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False
        )
        self._session = requests.Session()
        self._session.max_redirects = 3
        # A cookie would carry one caller's rights over to the next.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        # Proxies and certificate authorities are looked up once: on each request it costs a millisecond.
        found = self._session.merge_environment_settings(base, {}, None, None, None)
        self._session.proxies, self._session.verify, self._session.trust_env = found["proxies"], found["verify"], False
        # With no adapter for any other address, not even a redirect can lead elsewhere.
        self._session.adapters.clear()
        self._session.mount(f"{base}/", adapter := HTTPAdapter(max_retries=retry, pool_maxsize=32))
        self._session.mount(f"{base}?", adapter)

    def send(self, method: str, url: str, **options: Any) -> tuple[requests.Response, bytes]:
        try:
            with deadline(LONGEST_REQUEST_SECONDS):
                # Where we write or sign in, a redirect would change the method or resend a secret.
                options |= {"timeout": seconds_left(), "stream": True, "allow_redirects": method == "GET"}
                with self._session.request(method, url, **options) as response:
                    return response, _body(response)
        except (requests.exceptions.InvalidSchema, requests.exceptions.InvalidURL, requests.TooManyRedirects):
            raise FhirError("the FHIR server pointed to an address that is not configured") from None
        except requests.exceptions.SSLError:
            raise UnreachableError("the FHIR server's TLS certificate or handshake was not accepted") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError):
            seconds_left()
            raise UnreachableError("the FHIR server could not be reached") from None


def _body(response: requests.Response) -> bytes:
    body = bytearray()
    while chunk := response.raw.read1(2**18, decode_content=True):
        body += chunk
        seconds_left()
        if len(body) > MOST_RESPONSE_BYTES:
            raise FhirError(f"the FHIR server sent a page of over {MOST_RESPONSE_BYTES // 2**20} MiB")
    return bytes(body)
