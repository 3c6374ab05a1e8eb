"""Reads one part of a record whole. A long one is read newest first, and goes on from where it stopped."""

import time
from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from cds_service.fhir_client.client import FhirClient, Found, Query, Stop
from cds_service.fhir_client.errors import FhirError, RefusedError
from cds_service.records import parts
from cds_service.records.record import Backlog, Holding, by_identity, identity, later_of
from cds_service.records.sharing import Sharing
from cds_service.records.vanished import search_came_short
from fhir_mappings import resources as fhir
from fhir_mappings.decoding import Document
from fhir_mappings.times import UnreadableError, instant, seconds
from fhir_mappings.vocabulary import Vocabulary
from models.chart.measures import DAY, HOUR

FEW_PAGES = 5
"""A part of more pages is read by stretches of time: not every server sorts, and a page link soon expires."""
STILL_READING = "there are so many that the older ones are still being read"
CAME_SHORT = "the FHIR server's search left out some that it gave before"


class WholeSearch:
    """For one holding, at one moment."""

    def __init__(self, client: FhirClient, vocabulary: Vocabulary, held: Holding, now: int) -> None:
        self._client, self._vocabulary, self._held, self._now = client, vocabulary, held, now
        self._part, self._resources = held.part, by_identity(held.resources)
        # A backlog from a clock that ran ahead, or from another day, is begun again.
        self._resumed = held.backlog is not None and 0 <= now - held.backlog.began < DAY
        if held.backlog and self._resumed:
            self._backlog = replace(held.backlog, unconfirmed=set(held.backlog.unconfirmed))
        else:
            self._backlog = Backlog(now, now - now % HOUR, now - HOUR, now, set(self._resources))
        self._in_stretches = self._resumed
        self._sharing = Sharing()

    def read(self, seconds_allowed: float) -> Holding:
        """Raises only if it has nothing to show. No new stretch is begun after `seconds_allowed`."""
        pause_at = time.monotonic() + seconds_allowed
        if not self._resumed:
            found = self._search({}, stop=_first_stop(self._part))
            if not (found.unfinished and self._part.date):
                return self._broken(found.gap) if found.gap else self._finished()
            self._in_stretches = True
        self._backlog.paused = False
        try:
            gap = self._read_stretches(pause_at)
        except FhirError as error:
            gap = str(error)
        return self._broken(gap) if gap else self._finished()

    def _read_stretches(self, pause_at: float) -> str | None:
        backlog, length = self._backlog, HOUR
        start = parts.window_start(self._part, backlog.anchor)
        try:
            self._read_stretch(backlog.looked_at - HOUR, None)
            backlog.looked_at = self._now
            if self._resumed and self._part is parts.OBSERVATIONS:
                # A result is dated by its specimen, so a new one may lie in a stretch that was read earlier.
                self._must_finish(self._search({"category": "laboratory"}))
            while backlog.back_to > start:
                if time.monotonic() >= pause_at:
                    backlog.paused = True
                    return STILL_READING
                begin = max(backlog.back_to - length, start)
                pages = self._read_stretch(begin, backlog.back_to)
                backlog.back_to = begin
                length = 2 * length if pages <= FEW_PAGES else max(length // 2, HOUR)
        except _NoStretchesError:
            self._in_stretches = False
            return self._search({}).gap
        return None

    def _read_stretch(self, begin: int, end: int | None) -> int:
        """Returns the number of pages that it took."""

        def check_page(page: Document, _: int) -> bool:
            """It ends the search only by raising: one that ignores a bound would give everything for each stretch."""
            moments = [_moment(resource) for resource in (*page.resources[:1], *page.resources[-1:])]
            if any(moment is not None and not begin <= moment <= (end or inf) for moment in moments):
                raise _NoStretchesError
            return False

        bounds = [f"ge{instant(begin)}", *([f"lt{instant(end)}"] if end else [])]
        try:
            return self._must_finish(self._search({str(self._part.date): bounds}, stop=check_page)).pages
        except RefusedError as error:
            if error.status == 400:
                raise _NoStretchesError from None
            raise

    def _search(self, also: Query, stop: Stop | None = None) -> Found:
        """Takes in whatever comes. Its result has the first gap."""
        results = []
        for query in parts.queries(self._part, [self._held.subject], self._backlog.anchor, self._vocabulary):
            found = self._client.search(self._part.kind, query | also, stop)
            fresh = by_identity(found.resources)
            # What has come again unchanged is let go at once, or a long part would be in memory twice.
            held = self._resources
            changed = {
                name: later_of(held[name], one) if name in held else one
                for name, one in fresh.items()
                if held.get(name) != one
            }
            if self._in_stretches:
                changed = {name: self._sharing.shared(one) for name, one in changed.items()}
            self._resources |= changed
            self._backlog.unconfirmed -= fresh.keys()
            results.append(found)
        return next((found for found in results if found.gap), results[0])

    def _must_finish(self, found: Found) -> Found:
        if found.gap:
            raise FhirError(found.gap)
        return found

    def _finished(self) -> Holding:
        backlog = self._backlog
        vanished = [self._resources[name] for name in backlog.unconfirmed if name in self._resources]
        try:
            short = search_came_short(self._client, self._held, vanished, backlog.anchor)
            gap = CAME_SHORT if short else None
        except FhirError as error:
            gap = str(error)
        if gap:
            self._in_stretches = False
            return self._broken(gap)
        kept = _without(list(self._resources.values()), backlog.unconfirmed)
        return Holding(self._part.name, self._held.subject, "read", "", kept, backlog.anchor, backlog.began)

    def _broken(self, gap: str) -> Holding:
        held = replace(self._held.failed(gap), resources=list(self._resources.values()))
        if not self._in_stretches:
            return replace(held, backlog=None, read_at=0)
        if not 0 < held.read_at <= self._now:  # from now on its changes can be asked for
            held = replace(held, anchor=self._backlog.anchor, read_at=self._backlog.began)
        return replace(held, backlog=self._backlog)


class _NoStretchesError(Exception):
    """The server refuses or ignores a search between two times."""


def _first_stop(part: parts.Part) -> Stop | None:
    if part is parts.UNDATED:
        return _check_undated
    return _is_long if part.date else None


def _check_undated(page: Document, _: int) -> bool:
    if any(_moment(resource) for resource in page.resources):
        raise FhirError("the FHIR server ignores the search for them")
    return False


def _is_long(page: Document, pages: int) -> bool:
    return pages >= FEW_PAGES or (page.total or 0) > FEW_PAGES * len(page.resources)


def _moment(resource: fhir.Resource) -> int | None:
    """Of an Observation that was made at one exact time."""
    if not (isinstance(resource, fhir.Observation) and "T" in (resource.effective_date_time or "")):
        return None
    try:
        return seconds(resource.effective_date_time or "")
    except UnreadableError:
        return None


def _without(resources: Sequence[fhir.Resource], names: set[str]) -> list[fhir.Resource]:
    return [resource for resource in resources if identity(resource) not in names] if names else list(resources)
