"""The unit, patient and quality pages, and the form that answers an alert."""

from datetime import UTC, datetime
from functools import cache

from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markdown_it import MarkdownIt

from cds_service import alerts
from cds_service.board import plots
from cds_service.board.quality import DAYS, quality
from cds_service.hooks.cards import risk_card
from cds_service.monitor import Monitor
from cds_service.service import Service
from cds_service.store.events import Event, new_id
from cds_service.store.patients import BoardRow, key_of
from cds_service.wording import OVERRIDES, Wording, ago
from fhir_mappings.outbound import stable_id
from models.assessment import Assessment
from models.chart.chart import Chart
from models.chart.measures import HOUR
from models.policy.episodes import QUIET_HOURS, Answer

ANSWERS: dict[Answer, str] = {"accepted": "Accept: I am acting on it", **OVERRIDES}
_FOR_THE_WARD = ("no_vitals", "no_labs", "roster")
_markdown = MarkdownIt("commonmark", {"html": False})


def add(board: Blueprint, service: Service) -> None:
    store = service.store

    def page(template: str, patient: tuple[str, str] | None = None, **content: object) -> str:
        at, who = service.clock(), g.get("user")
        now, good_at = int(at.timestamp()), store.rounds.last_good(int(at.timestamp()))
        server, patient_id = patient or (service.settings.fhir_url or "", None)
        # A page that refreshes itself is one look an hour, not hundreds.
        look = stable_id(who, request.path, now // HOUR) if "X-Refresh" in request.headers else new_id()
        store.events.note(Event(look, now, server, patient_id, "viewed", who, {"page": template.removesuffix(".html")}))
        return render_template(
            template,
            now=now,
            good_at=good_at,
            troubles=[trouble.text for trouble in store.troubles.current().values() if trouble.kind in _FOR_THE_WARD],
            stale=service.fhir is not None and now - (good_at or 0) > service.settings.stale_after_seconds,
            ago=cache(lambda moment: ago(datetime.fromtimestamp(moment, UTC), at)),
            words=lambda assessment: Wording(assessment, service.cohorts),
            plots=plots,
            **content,
        )

    def find(key: str) -> tuple[BoardRow, Assessment]:
        return store.patients.find(key.replace("\0", "")) or abort(404, "There is no such patient on record.")

    @board.get("/", strict_slashes=False)
    def unit() -> str:
        everyone, ward = store.patients.listed(service.now()), request.args.get("ward")
        shown = [patient for patient in everyone if ward in (None, patient.listing.assessment.ward)]
        shown.sort(key=lambda patient: (*patient.listing.assessment.rank(), patient.listing.assessment.bed))
        wards = sorted({patient.listing.assessment.ward for patient in everyone} - {""})
        return page("unit.html", patients=shown, wards=wards, ward=ward)

    @board.get("/patients/<key>")
    def patient(key: str) -> ResponseReturnValue:
        listed, assessment = find(key)
        if listed.merged_into:
            return redirect(url_for("board.patient", key=key_of(listed.server, listed.merged_into)))
        merged = [old for old, survivor in store.patients.merges().items() if survivor == assessment.patient]
        card, models = risk_card(assessment, service.cohorts), Wording(assessment, service.cohorts).models
        return page(
            "patient.html",
            (listed.server, assessment.patient),
            listed=listed,
            assessment=assessment,
            card=card,
            card_detail=_markdown.render(card["detail"]),
            banded=next((m for m in models.values() if m.pack and m.intermediate and assessment.probability), None),
            strips=plots.strips(_held_chart(service, listed), assessment.latest, service.now()),
            history=store.events.of_patients(listed.server, [assessment.patient, *merged])[::-1],
            answers=ANSWERS,
            quiet_hours=QUIET_HOURS,
        )

    @board.post("/patients/<key>/answer")
    def answer(key: str) -> ResponseReturnValue:
        listed, assessment = find(key)
        given = next((code for code in ANSWERS if code == request.form.get("answer")), None) or abort(
            400, "Choose an answer."
        )
        # The form names the ring that was on the page. One that has ended since has nothing left to answer.
        current = listed.alert.open_episode
        episode = current.id if current and current.id == request.form.get("episode") else None
        ring = (
            next((n for n in range(current.rings + 1) if str(n) == request.form.get("ring")), None) if current else None
        )
        detail = {"answer": given, **({"episode": episode} if episode else {})}
        who = g.get("user")
        event = Event(
            new_id(), service.now(), listed.server, assessment.patient, "answered", who, detail, episode, ring
        )
        alerts.answer(service, event, given)
        return redirect(url_for("board.patient", key=key), 303)

    @board.get("/quality", endpoint="quality")
    def quality_page() -> str:
        return page("quality.html", quality=quality(service), days=DAYS, answers=ANSWERS | {"other": "No reason given"})


def _held_chart(service: Service, listed: BoardRow) -> Chart | None:
    if service.fhir is None or listed.server != service.fhir.base:
        return None
    monitor = Monitor(service)
    [record] = monitor.stored_records([listed.listing.assessment.patient])
    return monitor.chart(record, service.fhir.bases)
