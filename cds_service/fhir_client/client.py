"""Reads, searches and writes on the site's FHIR server. A search returns every match, or says that it did not."""

import copy
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from cds_service.fhir_client.credentials import Credentials, Fixed
from cds_service.fhir_client.errors import FhirError, RefusedError, UnreachableError
from cds_service.fhir_client.transport import Transport
from cds_service.metrics import FHIR_ERRORS
from fhir_mappings import resources as fhir
from fhir_mappings.references import same_base

log = logging.getLogger(__name__)
Query = Mapping[str, str]

PAGE_SIZE = 1000
MOST_PAGES = 1000
_HEADERS = {
    "Accept": "application/fhir+json",
    "Content-Type": "application/fhir+json",
    # HAPI answers a repeated search from a cache. Never `no-store`: that cuts the result short without a word.
    "Cache-Control": "no-cache",
}
# HAPI waits half a second before it pages a stored search, but not when paging by offset. A deletion can then make
# the walk skip a row, which the totals give away.
_BY_OFFSET = {"_offset": "0", "_total": "accurate"}
_EPIC_PAGE_EXPIRED, _EPIC_WITHHELD = "4113", {"4119", "4130", "4131"}


class Found(NamedTuple):
    resources: list[fhir.Resource]
    gap: str | None = None
    """Why there may be more."""


class _StartAgainError(FhirError):
    pass


class FhirClient:
    def __init__(self, base: str, credentials: Credentials | None = None, aliases: Sequence[str] = ()) -> None:
        self.base = base
        self.bases = (base, *aliases)
        self.refuses: set[str] = set()
        """Ways of searching that this server has turned down while it served another."""
        self._credentials = credentials or Fixed()
        self._transport = Transport(base)
        self._wait_for_turn: Callable[[], object] = tuple

    def with_token(self, token: str) -> "FhirClient":
        """For one hook call."""
        client = copy.copy(self)
        client._credentials = Fixed(f"Bearer {token}")
        return client

    def paced(self, wait_for_turn: Callable[[], None]) -> "FhirClient":
        client = copy.copy(self)
        client._wait_for_turn = wait_for_turn
        return client

    def read(self, reference: str) -> fhir.Resource | None:
        try:
            resources = self._page(f"{self.base}/{reference}").resources
        except RefusedError as error:
            if error.status in (404, 410):
                return None
            raise
        return resources[0] if resources else None

    def search(self, kind: str, query: Query) -> Found:
        """Raises if not even the first page can be had."""
        query = {"_count": str(PAGE_SIZE), **query}
        if "offset" in self.refuses:
            return self._walk_twice(kind, query, query)
        try:
            return self._walk_twice(kind, {**query, **_BY_OFFSET}, query)
        except RefusedError as error:
            if error.status != 400:
                raise
        found = self._walk_twice(kind, query, query)
        self.refuses.add("offset")
        return found

    def first_page(self, kind: str, query: Query) -> fhir.Document:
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

    def _walk_twice(self, kind: str, *queries: Query) -> Found:
        found: dict[object, fhir.Resource] = {}
        for query in queries:
            found, gap = {}, None
            try:
                for page in self._pages(kind, query):
                    gap = gap or reported_gap(page)
                    found |= {_key(r): r for r in page.resources if not isinstance(r, fhir.OperationOutcome)}
                break
            except _StartAgainError as error:
                gap = str(error)
            except FhirError as error:
                if not found:
                    raise
                return Found(list(found.values()), str(error))
        return Found(list(found.values()), gap)

    def _pages(self, kind: str, query: Query) -> Iterator[fhir.Document]:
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

    def _own_address(self, link: str, page: fhir.Document, kind: str) -> str:
        """Behind a proxy a server misstates its address, in `self` as in `next`. We never go there."""
        address, mark, query = link.partition("?")
        own = same_base((page.link("self") or "").partition("?")[0]).removesuffix(f"/{kind}")
        address = same_base(address) if "://" in address else f"{self.base}/{address.lstrip('/')}"
        for base in (*self.bases, own):
            if base.startswith("http") and f"{address}/".startswith(f"{base}/") and "/.." not in address:
                return f"{self.base}{address.removeprefix(base)}{mark}{query}"
        raise FhirError("the FHIR server's next page is at an address that is not configured")

    def _search_page(self, url: str, query: Query | None = None) -> fhir.Document:
        page = self._page(url, query)
        if page.is_bundle:
            return page
        raise FhirError("the FHIR server answered a search with something other than a Bundle")

    def _page(self, url: str, query: Query | None = None) -> fhir.Document:
        try:
            return fhir.decode(self._send("GET", url, params=query))
        except fhir.NotFhirError:
            raise FhirError("the FHIR server's answer was not FHIR JSON") from None

    def _send(self, method: str, url: str, **options: Any) -> bytes:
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
        if status in (408, 429) or status >= 500:
            # Oracle Health's support asks for this id.
            their_id = re.sub(r"[^\w-]", "", response.headers.get("X-Request-Id", ""))[:64]
            log.warning("the FHIR server answered HTTP %d (its request id: %s)", status, their_id or "none")
            raise (FhirError if status == 500 else UnreachableError)(f"the FHIR server failed (HTTP {status})")
        raise RefusedError(status, _vendor_codes(body))


def reported_gap(page: fhir.Document) -> str | None:
    """A 200 can carry word of a failure among its entries."""
    for outcome in page.resources:
        for issue in outcome.issue if isinstance(outcome, fhir.OperationOutcome) else ():
            if issue.code in ("suppressed", "incomplete") or _EPIC_WITHHELD & {c.code for c in issue.details.coding}:
                return "the FHIR server withheld part of the record"
            if issue.severity in ("error", "fatal"):
                return "the FHIR server reported an error in a search"
    return None


def _key(resource: fhir.Resource) -> object:
    return resource.name if resource.id else id(resource)


def _vendor_codes(body: bytes) -> frozenset[str]:
    try:
        outcomes = [r for r in fhir.decode(body).resources if isinstance(r, fhir.OperationOutcome)]
    except fhir.NotFhirError:
        outcomes = []
    return frozenset(coding.code for outcome in outcomes for issue in outcome.issue for coding in issue.details.coding)
