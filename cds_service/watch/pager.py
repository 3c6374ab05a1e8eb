"""Sends what is in the outbox through Apprise, and tells the operators when the watch itself is failing."""

import logging

import apprise
from pydantic import SecretStr

from cds_service.metrics import PAGE_FAILURES
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.store.outbox import Page
from models.chart.measures import HOUR
from models.errors import InputError

log = logging.getLogger(__name__)
_STOPPED = "Sepsis monitoring has stopped: no round has succeeded lately. Do not rely on the absence of alerts."
_BLIND = "Sepsis monitoring is blind: no vital signs are arriving. Do not rely on the absence of alerts."
_TITLES = {"alert": "Sepsis alert", "reminder": "Sepsis alert, still unanswered", "trouble": "Sepsis monitoring"}


def check_channels(settings: Settings) -> None:
    named = {"page_url": settings.page_url, "operators_page_url": settings.operators_page_url}
    for name, url in (named | {f"ward_page_urls.{ward}": url for ward, url in settings.ward_page_urls.items()}).items():
        if url and not apprise.Apprise().add(url.get_secret_value()):
            raise InputError(f"settings: {name}: not a URL that Apprise knows")


def send_pages(service: Service) -> None:
    while service.settings.pages and (page := service.store.outbox.claim(service.now())):
        channel = apprise.Apprise(_channel(service.settings, page).get_secret_value())
        sent = bool(channel.notify(_message(service, page), _TITLES[page.kind], body_format=apprise.NotifyFormat.TEXT))
        service.store.outbox.settle(page, service.now(), sent=sent)
        if not sent:
            PAGE_FAILURES.inc()
            log.warning("a page could not be sent, and will be tried again")


def watch_the_watch(service: Service, since: int) -> None:
    """`since` is when this process began: no round is owed from before then."""
    now, settings, rounds = service.now(), service.settings, service.store.rounds
    if now - (rounds.last_good() or 0) <= settings.stale_after_seconds:
        newest = max((patient.listing.vitals_at or 0 for patient in service.store.patients.listed()), default=now)
        rounds.report(_BLIND if now - newest > settings.silent_feed_hours * HOUR else "", now)
    elif now - since > settings.stale_after_seconds:
        rounds.report(_STOPPED, now)


def _channel(settings: Settings, page: Page) -> SecretStr:
    by_ward = {ward.lower(): url for ward, url in settings.ward_page_urls.items()}  # variables lose their case
    own = settings.operators_page_url if page.kind == "trouble" else by_ward.get(page.ward.lower())
    return own or settings.page_url or SecretStr("")


def _message(service: Service, page: Page) -> str:
    """A bed and a link. The channel may be outside the hospital, so never a name, an id or a value."""
    if page.key is None:
        return page.text
    place = ", ".join(dict.fromkeys(filter(None, (page.ward, page.text)))) or "Bed not recorded"
    return " ".join(filter(None, (" ".join(place.split()), service.patient_page(page.key))))
