"""What each service answers. Both assess the patient, move the alert on, and record the card."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial

from sqlalchemy.exc import SQLAlchemyError

from cds_service.hooks import cards
from cds_service.hooks.cards import Card
from cds_service.hooks.gather import gather, server_of
from cds_service.hooks.messages import HookCall, HookError
from cds_service.hooks.suggestions import suggestions
from cds_service.metrics import AUDIT_GAPS
from cds_service.service import Service, real_time
from cds_service.store.events import Action, Event
from cds_service.store.patients import key_of
from models.assess import assess
from models.assessment import Assessment
from models.policy.episodes import State

log = logging.getLogger(__name__)


class Consultation:
    def __init__(self, call: HookCall, service: Service) -> None:
        self._call, self._service = call, service
        self._server = server_of(call, service)
        self._key = key_of(self._server, call.context.patient_id)
        # The demo's clock runs fast, but data from outside it bears real times.
        self._at: datetime = real_time() if service.demo and call.prefetch else service.clock()

    def risk(self) -> Card | None:
        assessment = self._assess()
        card = self._furnished(cards.risk_card(assessment, self._service.cohorts), assessment)
        return self._recorded(assessment, lambda alert: card)

    def alert(self) -> Card | None:
        try:
            assessment = self._assess()
        except Exception as error:
            if isinstance(error, HookError) and error.status != 412:
                raise
            if not isinstance(error, HookError):
                log.exception("a patient could not be assessed")
            reason = str(error) if isinstance(error, HookError) else "a fault in the service"
            assessment = Assessment(
                patient=self._call.context.patient_id, at=self._at, tier="unknown", reason=reason, gaps=[reason]
            )
        return self._recorded(assessment, partial(self._alert_card, assessment))

    def _assess(self) -> Assessment:
        return assess([gather(self._call, self._service, self._at.timestamp())], self._at, self._service.cohorts)[0]

    def _alert_card(self, assessment: Assessment, alert: State | None) -> Card | None:
        """`alert` is None when the store cannot say."""
        # With no alert open, a high that was overtaken by a newer assessment is still shown.
        if (alert and alert.ringing) or (assessment.tier == "high" and not (alert and alert.opened_at)):
            return self._furnished(
                cards.alert_card(assessment, alert, self._service.cohorts), assessment, alerting=True
            )
        if alert is None:
            return cards.fault_card("the record of alerts cannot be read")
        return cards.fault_card(assessment.gaps[0]) if assessment.gaps and assessment.tier != "high" else None

    def _furnished(self, card: Card, assessment: Assessment, *, alerting: bool = False) -> Card:
        call, service = self._call, self._service
        if link := service.patient_page(self._key):
            card["links"] = [{"label": "Trend and details", "url": link, "type": "absolute"}]
        if alerting or assessment.tier == "high":
            orders = suggestions(
                assessment, call.context.encounter_id, call.context.drafted(), service.settings.order_codes
            )
            card |= {"suggestions": orders, "selectionBehavior": "any"} if orders else {}
        return card

    def _recorded(self, assessment: Assessment, card_for: Callable[[State | None], Card | None]) -> Card | None:
        call, settings = self._call, self._service.settings
        shown, card = call.context.user_is_clinician and not settings.silent, None

        def entry(alert: State) -> Event | None:
            nonlocal card
            if (card := card_for(alert)) is None:
                return None
            answers_it = alert.ringing and (assessment.tier == "high" or "overrideReasons" in card)
            detail = {
                "summary": card["summary"],
                "ring": alert.rings if answers_it else None,
                "assessment": assessment,
            }
            action: Action = "shown" if shown else "withheld"
            at = int(self._at.timestamp())
            return Event(card["uuid"], at, self._server, assessment.patient, action, call.context.user_id, detail)

        watch = settings.roster == "hooks" and self._server == settings.fhir_url and assessment.cohort is not None
        try:
            self._service.store.patients.save_hook(self._server, assessment, entry, watch=watch)
        except SQLAlchemyError:
            AUDIT_GAPS.inc()
            log.exception("a card was given without being recorded")
            card = card_for(None)
        return card if shown else None
