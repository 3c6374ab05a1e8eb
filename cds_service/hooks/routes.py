"""Discovery and the services under `/cds-services`."""

import logging
from typing import Any

import msgspec
from flask import Blueprint, Response, g, request

from cds_service.hooks.consultation import Consultation, ServiceId
from cds_service.hooks.feedback import Feedback, record
from cds_service.hooks.messages import HookCall, HookError, parse
from cds_service.hooks.tokens import Gate
from cds_service.service import Service

log = logging.getLogger(__name__)

_NEWEST_FIRST = "Observation?patient={{context.patientId}}&category=%s&_sort=-date&_count=1000"
PREFETCH = {
    "patient": "Patient/{{context.patientId}}",
    "vitals": _NEWEST_FIRST % "vital-signs",
    "labs": _NEWEST_FIRST % "laboratory",
    "encounters": "Encounter?patient={{context.patientId}}&status=in-progress",
}
SERVICES: list[dict[str, Any]] = [
    {
        "id": "sepsis-risk",
        "hook": "patient-view",
        "title": "Sepsis risk",
        "description": "Always one card: the sepsis risk tier, the model that gave it, and the findings behind it.",
        "prefetch": PREFETCH,
    },
    *(
        {
            "id": "sepsis-alert",
            "hook": hook,
            "title": "Sepsis alert",
            "description": "A card only while a sepsis alert is unanswered, or when a fault prevents an assessment.",
            "prefetch": PREFETCH,
        }
        for hook in ("patient-view", "order-sign")
    ),
]


def hook_routes(service: Service, gate: Gate | None) -> Blueprint:
    routes = Blueprint("hooks", __name__, url_prefix="/cds-services")

    @routes.before_request
    def admit() -> None:
        if gate and request.method != "OPTIONS":  # a browser's preflight carries no token
            g.issuer = gate.admit(request.headers.get("Authorization"), request.path)

    @routes.get("", strict_slashes=False)
    def discovery() -> Response:
        return _json({"services": SERVICES})

    @routes.post("/<any('sepsis-risk', 'sepsis-alert'):service_id>")
    def consult(service_id: ServiceId) -> Response:
        call, issuer = _call(service_id), g.get("issuer")
        if issuer and issuer.fhir_url:
            call.fhir_server = issuer.fhir_url
        elif issuer and not service.fhir:
            # So that two EHRs' patients of one id stay apart.
            call.fhir_server = call.fhir_server or f"issuer:{issuer.iss}"
        card = Consultation(service_id, call, service).card()
        return _json({"cards": [card] if card else []})

    @routes.post("/<any('sepsis-risk', 'sepsis-alert'):service_id>/feedback")
    def take_feedback(service_id: str) -> Response:
        if unknown := record(parse(request.get_data(cache=False), Feedback), service):
            log.warning("%d items of feedback were about no card on record", unknown)
        return _json({})

    return routes


def _call(service_id: str) -> HookCall:
    call = parse(request.get_data(cache=False), HookCall)
    hooks = [str(entry["hook"]) for entry in SERVICES if entry["id"] == service_id]
    if call.hook not in hooks:
        raise HookError(400, f"hook must be {' or '.join(hooks)} for {service_id}")
    return call


def _json(body: object) -> Response:
    return Response(msgspec.json.encode(body), mimetype="application/json", headers={"Cache-Control": "no-store"})
