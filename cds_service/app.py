"""The web application: hooks, board, health, metrics and the service's public key."""

import logging
import re
import time
import uuid

from flask import Flask, Response, g, request
from flask_cors import CORS
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import HTTPException

from cds_service.board import add_board
from cds_service.bodies import take_only_whole_bodies
from cds_service.fhir_client.credentials import SigningKey
from cds_service.hooks.messages import HookError
from cds_service.hooks.routes import hook_routes
from cds_service.hooks.tokens import Gate
from cds_service.logs import request_id
from cds_service.metrics import HOOK_SECONDS, FromStore, exposition
from cds_service.service import Service
from models.errors import InputError

log = logging.getLogger(__name__)

MOST_BODY_BYTES = 32 * 2**20


def create_app(service: Service) -> Flask:
    settings, no_auth = service.settings, service.open_to_all
    if not no_auth and not settings.issuers:
        raise InputError(
            "no issuer is configured: add [[issuers]] to the settings, or try it on loopback with --no-auth"
        )
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BODY_BYTES
    take_only_whole_bodies(app)
    if no_auth:
        # Or a web page could reach this port under a name of its own.
        app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1", "[::1]", settings.host]
    if settings.cors_origins:
        origins = [re.compile(f"{re.escape(origin)}$") for origin in settings.cors_origins]
        CORS(app, resources="/cds-services*", origins=origins, allow_headers=["Authorization", "Content-Type"])

    @app.before_request
    def name_request() -> None:
        request_id.set(uuid.uuid4().hex)
        g.began = time.perf_counter()

    @app.after_request
    def finish(response: Response) -> Response:
        response.headers["X-Request-Id"] = request_id.get() or ""
        if request.endpoint == "hooks.consult":
            HOOK_SECONDS.labels(request.path.rpartition("/")[2], response.status_code).observe(
                time.perf_counter() - g.began
            )
        return response

    app.register_blueprint(hook_routes(service, None if no_auth else Gate(settings, service.store)))
    app.register_error_handler(Exception, _as_outcome)
    app.get("/healthz", endpoint="health")(lambda: {"status": "up"})
    app.get("/readyz", endpoint="ready")(lambda: _readiness(service))
    from_store = FromStore(service.store, service.now)
    app.get("/metrics", endpoint="metrics")(lambda: Response(exposition(from_store), content_type=CONTENT_TYPE_LATEST))
    if service.has_board:
        add_board(app, service)
    if settings.fhir_private_key:
        jwks = SigningKey(settings.fhir_private_key).jwks
        app.get("/.well-known/jwks.json", endpoint="jwks")(lambda: jwks)
    return app


def _readiness(service: Service) -> tuple[dict[str, object], int]:
    packs = {model.name: model.pack.manifest.version for c in service.cohorts for model in c.models if model.pack}
    report: dict[str, object] = {"models": packs}
    try:
        last = service.store.rounds.last_good(service.now())
        report["watched"] = len(service.store.patients.roster())
        report["troubles"] = [trouble.text for trouble in service.store.troubles.current().values()]
    except SQLAlchemyError:
        return report | {"status": "the store cannot be reached"}, 503
    if service.fhir:
        age = report["seconds_since_good_round"] = None if last is None else service.now() - last
        if age is None or age > service.settings.stale_after_seconds:
            return report | {"status": "no round has succeeded lately"}, 503
    return report | {"status": "ready"}, 200


def _as_outcome(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = HookError(error.code or 500, error.name)
    elif not isinstance(error, HookError):
        log.error("a request failed", exc_info=error)
        error = HookError(
            503 if isinstance(error, SQLAlchemyError) else 500,
            "a fault in the service; nothing was assessed or recorded",
        )
    headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    return Response(error.outcome(), error.status, headers, mimetype="application/fhir+json")
