"""What each service answers. Both have the monitor look at the patient, and record the card."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from cds_service import alerts, troubles
from cds_service.fhir_client.transport import deadline
from cds_service.hooks import cards
from cds_service.hooks.cards import Card
from cds_service.hooks.messages import STORE_WAIT_SECONDS, HookCall, HookError
from cds_service.hooks.suggestions import suggestions
from cds_service.metrics import AUDIT_GAPS
from cds_service.monitor import FAULT, Look, Monitor, unread_chart
from cds_service.records import parts
from cds_service.records.lookups import survivor_of
from cds_service.records.needs import is_unmerged
from cds_service.records.prefetch import Prefetch
from cds_service.records.reader import RecordReader, without_a_server
from cds_service.records.record import Record
from cds_service.service import Service, real_time
from cds_service.store.events import Action, Event
from cds_service.store.patients import key_of
from fhir_mappings import resources as fhir
from fhir_mappings.decoding import OverLimitError
from fhir_mappings.references import same_base
from models.assessment import Assessment
from models.policy.episodes import Alert

log = logging.getLogger(__name__)

ServiceId = Literal["sepsis-risk", "sepsis-alert"]
_fetchers = ThreadPoolExecutor(64, "fetch")


class Consultation:
    def __init__(self, service_id: ServiceId, call: HookCall, service: Service) -> None:
        self._service_id, self._call, self._service = service_id, call, service
        self._server = service.server_named(call.fhir_server)
        self._shown = call.context.user_is_clinician and not service.settings.silent
        # The demo's clock runs fast, but data from outside it bears real times.
        self._monitor = Monitor(service, real_time if service.demo and call.prefetch else None)
        self._reader = self._new_reader()

    def card(self) -> Card | None:
        if self._service.is_unlisted(self._server):
            troubles.note_unlisted_server(self._service, self._server)
        look = self._look()
        try:
            with self._monitor.locked(self._server, [look.assessment.patient], STORE_WAIT_SECONDS) as (db, [row]):
                row.seen_at = self._monitor.now()
                if self._reader and self._service.settings.roster == "hooks" and look.assessment.cohort:
                    row.rostered_by, row.watched = row.rostered_by or [], True
                assessment = look.assessment
                if self._monitor.save(db, row, look, by_hook=True) == "overtaken":
                    assessment = self._service.store.patients.assessment(db, row.key)
                card = self._card_for(assessment, row.alert)
                self._record(db, card, assessment, row.alert)
        except SQLAlchemyError:
            AUDIT_GAPS.inc()
            log.exception("a card was given without being recorded")
            card = self._card_for(look.assessment, None)
        return card if self._shown else None

    def _new_reader(self) -> RecordReader | None:
        """No server but the site's is ever asked."""
        call, client = self._call, self._service.fhir
        if client is None or self._server != self._service.server:
            return None
        if call.fhir_server and call.fhir_authorization:
            client = client.with_token(call.fhir_authorization.access_token)
        return self._monitor.reader(client, _fetchers)

    def _look(self) -> Look:
        began, patient = self._monitor.now(), self._call.context.patient_id
        try:
            prefetch = Prefetch(self._call.prefetch or {}, patient, self._service.vocabulary, began)
            record = self._refreshed(prefetch, began)
        except OverLimitError as error:
            raise HookError(400, str(error)) from None
        except Exception:
            if self._service_id == "sepsis-risk":
                raise
            log.exception("a patient could not be assessed")
            return self._monitor.assess([unread_chart(patient, FAULT)], began)[0]
        [look] = self._monitor.assess([self._monitor.chart(record, self._bases())], began)
        if look.assessment.tier == "unknown" and self._service_id == "sepsis-risk":
            _refuse_if_empty_handed(record, prefetch, look)
        return look

    def _refreshed(self, prefetch: Prefetch, now: int) -> Record:
        if self._reader:
            with deadline(self._service.settings.hook_deadline_seconds):
                record = self._from_the_server(self._reader, prefetch)
        else:
            record = Record(self._call.context.patient_id)
            record.prefetched = prefetch.resources
            why = "fhirServer is not the configured server" if self._service.fhir else "no FHIR server is set"
            without_a_server(record, why, now)
        prefetch.stand_in(record)
        return record

    def _from_the_server(self, reader: RecordReader, prefetch: Prefetch) -> Record:
        """A chart that is opened under a merged id is the survivor's, for as long as the merge stands."""

        def refreshed(record: Record) -> Record:
            record.prefetched = prefetch.resources
            return next(reader.refresh([record], "hook"))

        patient = self._call.context.patient_id
        try:
            survivor = self._service.store.patients.merges([patient]).get(patient, patient)
            [stored] = self._monitor.stored_records([survivor])
        except SQLAlchemyError:
            stored = Record(patient)
        record = refreshed(stored)
        if merged_since := survivor_of(reader.client, record.patient_resource()):
            with suppress(SQLAlchemyError):
                alerts.merge(self._service, record.patient, merged_since)
            return refreshed(Record(merged_since, record.holdings.values(), [record.patient, *record.merged]))
        if record.patient == patient or not is_unmerged(record, patient):
            return record
        with suppress(SQLAlchemyError):
            alerts.unmerge(self._service, patient)
        return refreshed(Record(patient))

    def _bases(self) -> tuple[str, ...]:
        if self._reader:
            return self._reader.client.bases
        return (same_base(self._server),) if self._server.startswith("http") else ()

    def _card_for(self, assessment: Assessment, alert: Alert | None) -> Card | None:
        """`alert` is None when the store cannot say."""
        cohorts = self._service.cohorts
        if self._service_id == "sepsis-risk":
            return self._with_actions(cards.risk_card(assessment, cohorts), assessment, assessment.tier == "high")
        ringing = alert.ringing_episode if alert else None
        if ringing or (alert is None and assessment.tier == "high"):
            return self._with_actions(cards.alert_card(assessment, ringing, cohorts), assessment, suggest=True)
        if alert is None:
            return cards.fault_card(["the record of alerts cannot be read"], assessment.not_offered)
        if assessment.gaps and assessment.tier != "high":
            return cards.fault_card(assessment.gaps, assessment.not_offered)
        return None

    def _with_actions(self, card: Card, assessment: Assessment, suggest: bool) -> Card:
        context, service = self._call.context, self._service
        if link := service.patient_page(key_of(self._server, assessment.patient)):
            card["links"] = [{"label": "Trend and details", "url": link, "type": "absolute"}]
        if suggest and (
            orders := suggestions(assessment, context.encounter_id, context.drafted(), service.settings.order_codes)
        ):
            card |= {"suggestions": orders, "selectionBehavior": "any"}
        return card

    def _record(self, db: Connection, card: Card | None, assessment: Assessment, alert: Alert) -> None:
        store = self._service.store
        if self._reader:
            store.copies.save_offers(db, self._reader.offers.news())
        if card is None:
            return
        # Dismissing a `low` card of `sepsis-risk` is no answer to an alert that still rings.
        ringing = alert.ringing_episode if assessment.tier == "high" or "overrideReasons" in card else None
        episode, ring = (ringing.id, ringing.rings) if ringing else (None, None)
        action: Action = "shown" if self._shown else "withheld"
        detail = {"summary": card["summary"], **({"episode": episode, "ring": ring} if ringing else {})}
        at, user = int(assessment.at.timestamp()), self._call.context.user_id
        event = Event(card["uuid"], at, self._server, assessment.patient, action, user, detail, episode, ring)
        store.events.add(db, event, assessment)


def _refuse_if_empty_handed(record: Record, prefetch: Prefetch, look: Look) -> None:
    """CDS Hooks asks for a 412 when a service cannot get the data that it needs."""
    resources = record.resources()
    if look.is_faulty:
        raise HookError(500, "a fault in the service; nothing was assessed or recorded")
    if record.holding(parts.PATIENT).status != "read" and look.chart.patient.born is None:
        lacking = "the Patient named in context.patientId"
    elif not record.has_searched_for_vital_signs and not any(type(r) is fhir.Observation for r in resources):
        lacking = "the observations"
    else:
        return
    if prefetch.malformed:
        raise HookError(400, prefetch.malformed[0])
    raise HookError(412, f"the prefetch lacks {lacking}, and {'; '.join(record.gaps())}")
