"""Reads, searches and writes on the site's FHIR server. A search returns every match, or says that it did not."""

import copy
import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from cds_service.fhir_client.credentials import Credentials, Fixed
from cds_service.fhir_client.errors import FhirError, RefusedError, UnreachableError
from cds_service.fhir_client.transport import Transport
from cds_service.metrics import FHIR_ERRORS
from fhir_mappings import resources as fhir
from fhir_mappings.decoding import Document, NotFhirError, OverLimitError, decode
from fhir_mappings.references import same_base

log = logging.getLogger(__name__)
Query = dict[str, str | list[str]]
Stop = Callable[[Document, int], bool]
"""Given a page and its number, whether to ask for no more."""

PAGE_SIZE = 1000
MOST_PAGES = 10_000
REFUSALS_LAST_SECONDS = 1800
_HEADERS = {
    "Accept": "application/fhir+json",
    "Content-Type": "application/fhir+json",
    # HAPI answers a repeated search from a cache. Never `no-store`: that cuts the result short without a word.
    "Cache-Control": "no-cache",
}
# HAPI waits half a second before it pages a stored search, but not when paging by offset. A deletion can then make
# the walk skip a row, which the totals give away.
_BY_OFFSET: Query = {"_offset": "0", "_total": "accurate"}
_OFFSETS = "paging by offset"
_NOT_IMPLEMENTED = 501
# The codes of http://hl7.org/fhir/issue-type with which even a warning says that a search did not run to its end.
_CUT_SHORT = {
    "suppressed",
    "incomplete",
    "too-costly",
    "transient",
    "timeout",
    "throttled",
    "exception",
    "lock-error",
    "no-store",
}
# From Epic's table of FHIR errors: an expired page link; data that may be withheld, and two break-the-glass refusals.
_EPIC_PAGE_EXPIRED = "4113"
_EPIC_WITHHELD = {"4119", "4130", "4131"}


class Found(NamedTuple):
    resources: list[fhir.Resource]
    gap: str | None = None
    """Why there may be more."""
    pages: int = 1
    unfinished: bool = False
    """The last page was not reached."""


class _StartAgainError(FhirError):
    pass


class FhirClient:
    def __init__(self, base: str, credentials: Credentials | None = None, aliases: Sequence[str] = ()) -> None:
        self.base = base
        self.bases = (base, *aliases)
        self._refused_until: dict[str, float] = {}
        self.has_hook_token = False
        self._credentials = credentials or Fixed()
        self._transport = Transport(base)
        self._wait_for_turn: Callable[[], None] | None = None

    def with_token(self, token: str) -> "FhirClient":
        """For one hook call."""
        client = copy.copy(self)
        client._credentials = Fixed(f"Bearer {token}")
        client.has_hook_token = True
        return client

    def paced(self, wait_for_turn: Callable[[], None]) -> "FhirClient":
        client = copy.copy(self)
        client._wait_for_turn = wait_for_turn
        return client

    def read(self, reference: str) -> fhir.Resource | None:
        """None if the server does not have it."""
        try:
            return self.read_or_raise(reference)
        except RefusedError as error:
            if error.status in (404, 410):
                return None
            raise

    def read_or_raise(self, reference: str) -> fhir.Resource:
        resources = self._page(f"{self.base}/{reference}").resources
        if not resources or isinstance(resources[0], fhir.OperationOutcome):
            raise FhirError("the FHIR server answered a read with something other than the resource")
        return resources[0]

    def search(self, kind: str, query: Query, stop: Stop | None = None) -> Found:
        """Raises if not even the first page can be had."""
        plain: Query = {"_count": str(PAGE_SIZE), **query}
        if self.refuses(_OFFSETS):
            return self._walk(kind, [plain, plain], stop)
        try:
            return self._walk(kind, [plain | _BY_OFFSET, plain], stop)
        except RefusedError as error:
            if error.status != 400:
                raise
        found = self._walk(kind, [plain, plain], stop)
        self.note_refusal(_OFFSETS)
        return found

    def refuses(self, manner: str) -> bool:
        """Whether the server has lately turned down this way of asking, for which there is a slower one."""
        return time.monotonic() < self._refused_until.get(manner, 0)

    def note_refusal(self, manner: str) -> None:
        self._refused_until[manner] = time.monotonic() + REFUSALS_LAST_SECONDS

    def first_page(self, kind: str, query: Query) -> Document:
        return self._search_page(f"{self.base}/{kind}", query)

    def put(self, resource: Mapping[str, Any]) -> None:
        self._send(
            "PUT", f"{self.base}/{resource['resourceType']}/{resource['id']}", data=msgspec.json.encode(resource)
        )

    def put_all(self, resources: Sequence[Mapping[str, Any]]) -> None:
        entries = [
            {"fullUrl": f"{self.base}/{url}", "resource": resource, "request": {"method": "PUT", "url": url}}
            for resource in resources
            for url in [f"{resource['resourceType']}/{resource['id']}"]
        ]
        bundle = {"resourceType": "Bundle", "type": "transaction", "entry": entries}
        self._send("POST", f"{self.base}/", data=msgspec.json.encode(bundle))

    def _walk(self, kind: str, attempts: Sequence[Query], stop: Stop | None) -> Found:
        """Each attempt is the same search, and the next is made only if the walk through the pages must start again."""
        found: dict[object, fhir.Resource] = {}
        gap, pages = None, 0
        for query in attempts:
            earlier, found, gap, pages = found, {}, None, 0
            try:
                for page in self._pages(kind, query):
                    gap, pages = gap or reported_gap(page), pages + 1
                    found |= {_key(r): r for r in page.resources if not isinstance(r, fhir.OperationOutcome)}
                    if stop and stop(page, pages) and page.link("next"):
                        return Found(list(found.values()), "there were too many pages", pages, unfinished=True)
                break
            except _StartAgainError as error:
                gap = str(error)
            except FhirError as error:
                if not pages and not earlier:
                    raise
                return Found(list((earlier | found).values()), str(error), pages, unfinished=True)
        return Found(list(found.values()), gap, pages)

    def _pages(self, kind: str, query: Query) -> Iterator[Document]:
        page = self.first_page(kind, query)
        total, followed, seen = page.total, set[str](), set[object]()
        while True:
            yield page
            seen |= {_key(resource) for resource in page.resources if not isinstance(resource, fhir.OperationOutcome)}
            if "_offset" in query and page.total not in (None, total):
                raise _StartAgainError("the record changed while it was being read")
            if not (link := page.link("next")):
                break
            if link in followed or len(followed) == MOST_PAGES:
                raise _StartAgainError("the FHIR server's pages did not come to an end")
            followed.add(link)
            try:
                page = self._search_page(self._own_address(link, page, kind))
            except RefusedError as error:
                if error.status in (404, 410) or _EPIC_PAGE_EXPIRED in error.codes:
                    raise _StartAgainError("the FHIR server's page link expired") from None
                raise
        if len(seen) < (total or 0):
            raise _StartAgainError("the FHIR server sent fewer results than it counted")

    def _own_address(self, link: str, page: Document, kind: str) -> str:
        """Behind a proxy a server misstates its address, in `self` as in `next`. We never go there."""
        address, mark, query = link.partition("?")
        own = same_base((page.link("self") or "").partition("?")[0]).removesuffix(f"/{kind}")
        address = same_base(address) if "://" in address else f"{self.base}/{address.lstrip('/')}"
        for base in (*self.bases, own):
            if base.startswith("http") and f"{address}/".startswith(f"{base}/") and "/.." not in address:
                return f"{self.base}{address.removeprefix(base)}{mark}{query}"
        raise FhirError("the FHIR server's next page is at an address that is not configured")

    def _search_page(self, url: str, query: Query | None = None) -> Document:
        page = self._page(url, query)
        if page.is_bundle:
            return page
        raise FhirError("the FHIR server answered a search with something other than a Bundle")

    def _page(self, url: str, query: Query | None = None) -> Document:
        try:
            return decode(self._send("GET", url, params=query))
        except OverLimitError as error:
            raise FhirError(f"the FHIR server's answer was refused: {error}") from None
        except NotFhirError:
            raise FhirError("the FHIR server's answer was not FHIR JSON") from None

    def _send(self, method: str, url: str, **options: Any) -> bytes:
        if self._wait_for_turn:
            self._wait_for_turn()
        try:
            return self._exchange(method, url, **options)
        except FhirError as error:
            # A plain refusal is how we learn what a server offers.
            if not isinstance(error, RefusedError) or error.status == 401:
                FHIR_ERRORS.inc()
            raise

    def _exchange(self, method: str, url: str, **options: Any) -> bytes:
        header = self._credentials.header()
        response, body = self._transport.send(method, url, headers=_HEADERS | {"Authorization": header}, **options)
        if response.status_code == 401 and (renewed := self._credentials.header(refused=header)) != header:
            response, body = self._transport.send(method, url, headers=_HEADERS | {"Authorization": renewed}, **options)
        status = response.status_code
        if status < 300:
            return body
        if status in (408, 429) or (status >= 500 and status != _NOT_IMPLEMENTED):
            # Oracle Health's support asks for this id.
            their_id = re.sub(r"[^\w-]", "", response.headers.get("X-Request-Id", ""))[:64]
            log.warning("the FHIR server answered HTTP %d (its request id: %s)", status, their_id or "none")
            if status == 500:  # one bad resource can cause it (Oracle Health), so the server is not taken for down
                raise FhirError("the FHIR server failed (HTTP 500)")
            raise UnreachableError(f"the FHIR server failed (HTTP {status})")
        raise RefusedError(status, _vendor_codes(body))


def reported_gap(page: Document) -> str | None:
    """A 200 can carry word of a failure among its entries."""
    for outcome in page.resources:
        for issue in outcome.issue if isinstance(outcome, fhir.OperationOutcome) else ():
            if issue.code in _CUT_SHORT or _EPIC_WITHHELD & {c.code for c in issue.details.coding}:
                return "the FHIR server withheld part of the record"
            if issue.severity in ("error", "fatal"):
                return "the FHIR server reported an error in a search"
    return "the FHIR server sent entries with nothing in them" if page.hollow_entries else None


def _key(resource: fhir.Resource) -> object:
    return resource.name if resource.id else id(resource)


def _vendor_codes(body: bytes) -> frozenset[str]:
    try:
        outcomes = [r for r in decode(body).resources if isinstance(r, fhir.OperationOutcome)]
    except NotFhirError:
        outcomes = []
    return frozenset(coding.code for outcome in outcomes for issue in outcome.issue for coding in issue.details.coding)
