"""Sends what is in the outbox."""

import logging

from cds_service import channels
from cds_service.metrics import PAGE_FAILURES
from cds_service.service import Service
from cds_service.store.outbox import Page

log = logging.getLogger(__name__)
_TITLES = {"alert": "Sepsis alert", "reminder": "Sepsis alert, still unanswered", "trouble": "Sepsis monitoring"}


def send_pages(service: Service) -> None:
    while service.settings.pages and (page := service.store.outbox.claim(service.now())):
        sent = channels.send(service.settings, page, _TITLES[page.kind], _message(service, page))
        service.store.outbox.settle(page, service.now(), sent=sent)
        if not sent:
            PAGE_FAILURES.inc()
            log.warning("a page could not be sent, and will be tried again")


def _message(service: Service, page: Page) -> str:
    """A bed and a link. The channel may be outside the hospital, so never a name, an id or a value."""
    if page.key is None:
        return page.text
    place = ", ".join(dict.fromkeys(filter(None, (page.ward, page.text)))) or "Bed not recorded"
    return " ".join(filter(None, (" ".join(place.split()), service.patient_page(page.key))))
