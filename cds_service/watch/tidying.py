"""Lets go of what is past its time."""

import logging

from cds_service import alerts
from cds_service.service import Service
from models.chart.measures import DAY

log = logging.getLogger(__name__)

LAPSE_AFTER_DAYS = 3
LEAP_DAYS = 7


def tidy(service: Service) -> None:
    """A clock that has leapt would have the audit deleted before its time, so it is believed only after a day."""
    now, store = service.now(), service.store
    leapt_at = store.rounds.note_tidying(now, LEAP_DAYS * DAY)
    if leapt_at is not None and abs(now - leapt_at) < DAY:
        log.warning("the clock has moved by more than %d days, so nothing is deleted for a day", LEAP_DAYS)
        return
    for server, patient in store.patients.unseen_since(now - LAPSE_AFTER_DAYS * DAY):
        alerts.end_watch(service, server, patient, "lapsed")
    store.forget(before=now - service.settings.retention_days * DAY)
