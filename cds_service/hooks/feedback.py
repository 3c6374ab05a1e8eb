"""What a clinician did with a card. Items may come late, in batches, and more than once."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from cds_service import alerts
from cds_service.hooks.messages import Text
from cds_service.service import Service
from fhir_mappings.outbound import stable_id
from models.policy.episodes import QUIET_HOURS, Answer

MOST_ITEMS = 1000


class _Code(msgspec.Struct):
    code: str = ""


class _Override(msgspec.Struct, rename="camel"):
    reason: _Code | None = None
    user_comment: Annotated[str, Meta(max_length=10_000)] | None = None


class _Item(msgspec.Struct, rename="camel"):
    card: Text
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Annotated[datetime, Meta(tz=True)]
    override_reason: _Override | None = None
    override_reasons: _Override | None = None
    """Epic's spelling."""


class Feedback(msgspec.Struct):
    feedback: Annotated[list[_Item], Meta(min_length=1, max_length=MOST_ITEMS)]


def record(feedback: Feedback, service: Service) -> int:
    """Returns how many items were about no card of ours."""
    unknown = 0
    for item in feedback.feedback:
        card = service.store.events.get(item.card.replace("\0", ""))
        if card is None or card.action != "shown":
            unknown += 1
            continue
        override = item.override_reason or item.override_reasons or _Override()
        code = "accepted" if item.outcome == "accepted" else (override.reason or _Code()).code
        answer: Answer = next((known for known in QUIET_HOURS if known == code), "other")
        # The EHR's clock may not put an answer before its card, nor a quiet period in the future.
        at = min(max(int(item.outcome_timestamp.timestamp()), card.at), service.now())
        detail = {"answer": answer, "comment": override.user_comment, "card": card.id}
        detail |= {"episode": card.episode} if card.episode else {}
        event = card._replace(id=stable_id(card.id, answer), at=at, action="answered", detail=detail)
        alerts.answer(service, event, answer)
    return unknown
