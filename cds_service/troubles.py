"""Tells the operators when the watch itself is failing: once when a trouble begins, and once when it is over."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from sqlalchemy.exc import SQLAlchemyError

from cds_service.service import Service
from cds_service.store.events import new_id
from cds_service.store.listing import Listing
from cds_service.store.outbox import Page
from cds_service.store.troubles import Trouble, TroubleKind
from models.chart.measures import DAY, HOUR

log = logging.getLogger(__name__)

SILENT_LABORATORY_HOURS = 24
_DO_NOT_RELY = "Do not rely on the absence of alerts."
STOPPED = f"Sepsis monitoring has stopped: no round has succeeded lately. {_DO_NOT_RELY}"
NO_VITALS = f"Sepsis monitoring is blind: no vital signs are arriving. {_DO_NOT_RELY}"
NO_LABS = f"Sepsis monitoring is partly blind: no laboratory results are arriving. {_DO_NOT_RELY}"
EMPTY_WATCH = f"Sepsis monitoring is watching no one: the roster is empty. {_DO_NOT_RELY}"
_OVER: dict[TroubleKind, str] = {
    "stopped": "Sepsis monitoring is working again.",
    "no_vitals": "Sepsis monitoring is working again: vital signs are arriving.",
    "no_labs": "Sepsis monitoring is working again: laboratory results are arriving.",
    "empty_watch": "Sepsis monitoring is working again: patients are being watched.",
    "roster": "Sepsis monitoring is working again: the roster is sound.",
    "unlisted_server": "Sepsis monitoring: hooks no longer name an unknown FHIR server.",
}


def report(service: Service, kind: TroubleKind, text: str | None, *, page_after: float = 0, wait: float = 10) -> None:
    """`text` is None when all is well. It is logged at once, and paged when it has lasted for `page_after` seconds."""
    store, now = service.store, service.now()
    if text is None and kind not in store.troubles.current():
        return
    with store.database.writing("troubles", wait=wait) as db:
        before = store.troubles.load(db).get(kind)
        paged = before is not None and before.paged
        if before and text and kind == "roster" and _without_counts(text) != _without_counts(before.text):
            paged = False  # something else is wrong with it now
        if text is None:
            store.troubles.remove(db, kind)
            page = _OVER[kind] if paged else None
        else:
            since = min(before.since, now) if before else now
            page = text if not paged and service.settings.pages and now - since >= page_after else None
            store.troubles.save(db, Trouble(kind, text, since, now, paged or page is not None))
        if page and service.settings.pages:
            store.outbox.add(db, Page(new_id(), "trouble", None, "", page, now))
    if text and not before:
        log.warning("%s", text)
    elif before and not text:
        log.info("%s", _OVER[kind])


def watch_the_watch(service: Service, since: int) -> None:
    """`since` is when this process began: no round is owed from before then."""
    now, settings, store = service.now(), service.settings, service.store
    if now - (store.rounds.last_good(now) or 0) <= settings.stale_after_seconds:
        listings = [patient.listing for patient in store.patients.listed()]
        newest = max((listing.vitals_at or 0 for listing in listings), default=now)
        blind = now - newest > settings.silent_feed_hours * HOUR
        report(service, "stopped", None)
        report(service, "no_vitals", NO_VITALS if blind else None)
        if not blind:
            report(service, "no_labs", NO_LABS if _is_laboratory_silent(listings, now) else None)
    elif abs(now - since) > settings.stale_after_seconds:
        gaps = Counter(gap for patient in store.patients.listed() for gap in patient.listing.assessment.gaps)
        cause = "".join(f" Most often, {gap}." for gap, _ in gaps.most_common(1))
        report(service, "stopped", STOPPED + cause)
    unlisted = store.troubles.current().get("unlisted_server")
    if unlisted and abs(now - unlisted.noticed_at) > DAY:
        report(service, "unlisted_server", None)


def note_unlisted_server(service: Service, server: str) -> None:
    """From a hook, which must not fail for it."""
    with suppress(SQLAlchemyError, ValueError):
        known = service.store.troubles.current().get("unlisted_server")
        if known and abs(service.now() - known.noticed_at) < HOUR and (known.paged or not service.settings.pages):
            return
        # The caller wrote the address, and a page must not carry a link or a secret of theirs. The host says enough.
        host = "".join(letter for letter in urlsplit(server).hostname or "" if letter.isalnum() or letter in ".-")
        text = (
            f"Sepsis monitoring: hooks name a FHIR server that is not configured, on the host '{host[:100]}'. Their"
            " patients are assessed from the prefetch alone. If it is this site's server, add it to fhir_aliases."
        )
        report(service, "unlisted_server", text, wait=1)


def _without_counts(text: str) -> str:
    return re.sub(r"\d+", "", text)


def _is_laboratory_silent(listings: Sequence[Listing], now: int) -> bool:
    """No one has had a result for a day, although someone has been here that long."""
    day_ago = now - SILENT_LABORATORY_HOURS * HOUR
    if any((listing.labs_at or 0) >= day_ago for listing in listings):
        return False
    return any(listing.labs_at or (listing.charted_since or now) < day_ago for listing in listings)
