"""A small read-only FHIR server, for the demo and for fault tests. Resources are put into it from Python.

Its Epic and Oracle manners follow those vendors' documented quirks. They were never compared with the real thing.
"""

import socket
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

from fhir_mappings.outbound import Json
from fhir_mappings.times import instant, seconds

Manner = Literal["standard", "epic", "oracle"]

_LARGEST_PAGE = {"standard": 1000, "epic": 100, "oracle": 200}
_NOT_OFFERED = {"standard": (), "epic": ("MedicationAdministration",), "oracle": ()}
_SEARCHES_KEPT = 500


@dataclass(frozen=True, slots=True)
class _Stored:
    kind: str
    id: str
    appears: float
    start: float
    end: float
    tokens: frozenset[str]
    """Each as `parameter=value`."""
    body: msgspec.Raw


class StandIn:
    def __init__(self, manner: Manner = "standard", clock: Callable[[], float] = time.time) -> None:
        self.manner, self._clock = manner, clock
        self.page_size = _LARGEST_PAGE[manner]
        self._by_patient: dict[tuple[str, str], dict[str, _Stored]] = defaultdict(dict)
        self._owners: dict[tuple[str, str], str] = {}
        self._searches: dict[str, list[_Stored]] = {}
        self._lock = threading.Lock()
        self.app = Flask(__name__)
        self.app.add_url_rule("/fhir/<kind>/<name>", view_func=self._read)
        self.app.add_url_rule("/fhir/<kind>", view_func=self._search)

    def put(self, resource: Json, appears: float | None = None) -> None:
        """It is not served before it `appears`, which is also when it was last updated."""
        kind, name = resource["resourceType"], resource["id"]
        appears = self._clock() if appears is None else max(appears, 0)
        if self.manner != "epic":
            resource = resource | {"meta": resource.get("meta", {}) | {"lastUpdated": instant(appears)}}
        owner = (
            name
            if kind == "Patient"
            else (resource.get("subject") or resource.get("patient", {})).get("reference", "").split("/")[-1]
        )
        stored = _Stored(
            kind, name, appears, *_span(resource), _tokens(resource), msgspec.Raw(msgspec.json.encode(resource))
        )
        self.delete(kind, name)
        with self._lock:
            self._by_patient[kind, owner][name], self._owners[kind, name] = stored, owner

    def delete(self, kind: str, name: str) -> None:
        with self._lock:
            if (owner := self._owners.pop((kind, name), None)) is not None:
                del self._by_patient[kind, owner][name]

    def forget_searches(self) -> None:
        """Every page link expires."""
        self._searches.clear()

    def _read(self, kind: str, name: str) -> Response:
        stored = self._by_patient.get((kind, self._owners.get((kind, name), "")), {}).get(name)
        if not stored or stored.appears > self._clock():
            abort(_refusal(404, "not-found"))
        return _fhir(stored.body)

    def _search(self, kind: str) -> Response:
        query = request.args.to_dict()
        filters = list(request.args.items(multi=True))
        if token := query.get("-pageContext"):
            search, _, offset = token.partition(".")
            if search not in self._searches:
                abort(_refusal(400, "expired", "4113") if self.manner == "epic" else _refusal(410, "expired"))
            return self._page(search, int(offset))
        self._refuse_as_the_vendor_would(kind, query)
        if self.manner == "epic":
            query.pop("_summary", None)
            filters = [(name, value) for name, value in filters if name != "_lastUpdated"]
        patients = query.get("_id" if kind == "Patient" else "patient")
        with self._lock:
            owners = (
                patients.split(",") if patients else [owner for its_kind, owner in self._by_patient if its_kind == kind]
            )
            held = [stored for owner in owners for stored in self._by_patient.get((kind, owner), {}).values()]
            found = _matching(held, filters, self._clock())
            if query.get("_summary") == "count":
                return _fhir({"resourceType": "Bundle", "type": "searchset", "total": len(found)})
            self._searches[search := uuid.uuid4().hex] = found
            if len(self._searches) > _SEARCHES_KEPT:
                del self._searches[next(iter(self._searches))]
        return self._page(search, 0)

    def _refuse_as_the_vendor_would(self, kind: str, query: Mapping[str, str]) -> None:
        if kind in _NOT_OFFERED[self.manner]:
            abort(_refusal(404, "not-supported"))
        patients = query.get("patient") or query.get("_id")
        if self.manner != "standard" and (not patients or ("," in patients and kind != "Patient")):
            abort(_refusal(400, "required", "4111"))
        if self.manner == "epic" and kind == "Observation" and not {"category", "code"} & set(query):
            abort(_refusal(400, "required", "59108"))
        if self.manner == "oracle" and ({"_lastUpdated", "date"} <= set(query) or {"_offset", "_sort"} & set(query)):
            abort(_refusal(400, "invalid"))

    def _page(self, search: str, offset: int) -> Response:
        found = self._searches[search]
        # With Oracle Health a short page is not the last.
        end = offset + (self.page_size // 2 + 1 if self.manner == "oracle" and not offset else self.page_size)
        entries: list[Json] = [{"resource": stored.body, "search": {"mode": "match"}} for stored in found[offset:end]]
        if not found and self.manner == "epic":
            entries = [{"resource": _outcome("warning", "processing", "4101"), "search": {"mode": "outcome"}}]
        links = [{"relation": "self", "url": request.url}]
        if end < len(found):
            links.append({"relation": "next", "url": f"{request.base_url}?-pageContext={search}.{end}"})
        total = {} if self.manner == "oracle" else {"total": len(found)}
        return _fhir(
            {
                "resourceType": "Bundle",
                "type": "searchset",
                **total,
                "link": links,
                **({"entry": entries} if entries else {}),
            }
        )


@contextmanager
def serving(app: Flask, listener: socket.socket | None = None) -> Iterator[str]:
    """In a thread, on loopback. Yields its address."""
    server = make_server("127.0.0.1", 0, app, threaded=True, fd=listener.fileno() if listener else None)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"
    finally:
        server.shutdown()
        server.server_close()


def _matching(held: Iterable[_Stored], filters: Iterable[tuple[str, str]], now: float) -> list[_Stored]:
    found = [stored for stored in held if stored.appears <= now]
    for name, value in filters:
        if name in ("date", "effective-time"):
            limit = seconds(value[2:])
            found = [
                stored for stored in found if (stored.start < limit if value.startswith("lt") else stored.end >= limit)
            ]
        elif name == "date:missing":
            found = [stored for stored in found if not stored.start]
        elif name == "_lastUpdated":
            limit = seconds(value[2:])
            found = [stored for stored in found if (stored.appears >= limit) == value.startswith("ge")]
        elif name in ("_id", "code", "category", "status", "class", "location", "link"):
            wanted = {f"{name}={one}" for one in value.split(",")}
            found = [stored for stored in found if not wanted.isdisjoint(stored.tokens)]
    return sorted(found, key=lambda stored: -stored.start)


def _span(resource: Json) -> tuple[float, float]:
    for name in ("effective", "performed"):
        if moment := resource.get(f"{name}DateTime"):
            return seconds(moment), seconds(moment)
    period = resource.get("effectivePeriod") or resource.get("performedPeriod") or resource.get("period") or {}
    start = seconds(period["start"]) if "start" in period else 0
    return start, seconds(period["end"]) if "end" in period else float("inf")


def _tokens(resource: Json) -> frozenset[str]:
    categories = resource.get("category", [])
    return frozenset({
        f"_id={resource['id']}",
        f"status={resource.get('status')}",
        f"class={resource.get('class', {}).get('code')}",
        *(f"code={coding.get('system')}|{coding.get('code')}" for coding in resource.get("code", {}).get("coding", ())),
        *(f"category={c['code']}" for concept in categories if isinstance(categories, list) for c in concept["coding"]),
        *(f"link={link['other'].get('reference')}" for link in resource.get("link", ())),
        *(f"location={place['location'].get('reference')}" for place in resource.get("location", ())),
    })  # fmt: skip


def _outcome(severity: str, code: str, vendor_code: str | None = None) -> Json:
    details = {"details": {"coding": [{"code": vendor_code}]}} if vendor_code else {}
    return {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code, **details}]}


def _refusal(status: int, code: str, vendor_code: str | None = None) -> Response:
    return _fhir(_outcome("error", code, vendor_code), status)


def _fhir(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, mimetype="application/fhir+json")
