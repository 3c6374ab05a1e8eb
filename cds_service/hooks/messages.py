"""Requests of CDS Hooks 2.0, and the OperationOutcome that answers a bad one.

The prefetch stays raw here, so that its JSON is parsed once and by `fhir_mappings`.
"""

from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw

from fhir_mappings.json_text import mended
from fhir_mappings.references import ID
from fhir_mappings.resources import Concept

Message = TypeVar("Message")
Text = Annotated[str, Meta(min_length=1, max_length=1000)]

STORE_WAIT_SECONDS = 2
"""After that a hook goes on without the store."""
MOST_PREFETCH_KEYS = 100

_ISSUE_CODES = {
    400: "invalid",
    401: "login",
    403: "forbidden",
    404: "not-found",
    408: "timeout",
    412: "incomplete",
    413: "too-long",
}


class HookError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def outcome(self) -> bytes:
        code = _ISSUE_CODES.get(self.status, "exception" if self.status >= 500 else "not-supported")
        issue = {"severity": "error", "code": code, "diagnostics": str(self)}
        return msgspec.json.encode({"resourceType": "OperationOutcome", "issue": [issue]})


class _Order(msgspec.Struct):
    code: Concept = Concept()


class _OrderEntry(msgspec.Struct):
    resource: _Order | None = None


class _Orders(msgspec.Struct):
    entry: list[Raw] = []


class Context(msgspec.Struct, rename="camel"):
    patient_id: Annotated[str, Meta(pattern=rf"^(Patient/)?{ID}\Z")]
    user_id: Annotated[str, Meta(max_length=1000, pattern=r"^[^\0]*\Z")] | None = None
    encounter_id: Annotated[str, Meta(max_length=1000)] | None = None
    draft_orders: _Orders | None = None

    def __post_init__(self) -> None:
        self.patient_id = self.patient_id.removeprefix("Patient/")

    def drafted(self) -> set[str]:
        orders = []
        for entry in (self.draft_orders or _Orders()).entry:
            with suppress(msgspec.ValidationError):
                orders.append(msgspec.json.decode(entry, type=_OrderEntry).resource or _Order())
        return {f"{coding.system}|{coding.code}" for order in orders for coding in order.code.coding}

    @property
    def user_is_clinician(self) -> bool:
        """A risk card is not for a patient's or a relative's own eyes."""
        return (self.user_id or "").split("/")[-2:][0] not in ("Patient", "RelatedPerson")


class Authorization(msgspec.Struct):
    access_token: Annotated[str, Meta(pattern=r"^[!-~]+\Z")]


class HookCall(msgspec.Struct, rename="camel"):
    hook: Text
    hook_instance: Text
    context: Context
    fhir_server: Annotated[str, Meta(max_length=1000, pattern=r"^[!-~]*\Z")] | None = None
    fhir_authorization: Authorization | None = None
    prefetch: Annotated[dict[str, Raw], Meta(max_length=MOST_PREFETCH_KEYS)] | None = None


def parse(body: bytes, kind: type[Message]) -> Message:
    try:
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # One bad character in a prefetched note must not cost the card.
            return msgspec.json.decode(mended(body), type=kind)
    except msgspec.DecodeError as error:
        raise HookError(400, str(error)) from None
    except RecursionError:
        raise HookError(400, "the body is nested too deeply") from None
