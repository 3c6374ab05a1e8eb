"""A patient's resources, with a status for each part. Whether the chart is whole follows from that alone."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec.structs import replace

from cds_service.records.parts import BEDSIDE, OBSERVATIONS, PARTS, PATIENT, VITAL_SIGNS, Part
from cds_service.records.sharing import Sharing
from fhir_mappings import resources as fhir

Status = Literal["read", "not offered", "failed"]
_LONG_COPY_BYTES = 2**21


class Backlog(msgspec.Struct):
    """A whole read that is too long for one go. It works from the newest hour to the oldest."""

    began: int
    anchor: int
    back_to: int
    looked_at: int
    unconfirmed: set[str]
    """What was held when it began, and has not come again yet."""
    paused: bool = False
    """It stopped for want of time, not for a fault."""


class Holding(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a record holds of one part. One that fails keeps the resources that it had."""

    part_name: str
    subject: str
    """The patient, a record merged into theirs, or their mother."""
    status: Status = "failed"
    problem: str = ""
    resources: list[fhir.Resource] = []
    anchor: int = 0
    """The hour of the last whole read. Searches for changes look back from it, so that they match what is held."""
    read_at: int = 0
    """Changes since then have still to be asked for. At 0, only a whole read will do."""
    backlog: Backlog | None = None
    refused: bool = False
    """The server turned down the last request for it."""

    @property
    def part(self) -> Part:
        return PARTS[self.part_name]

    @property
    def key(self) -> str:
        return holding_key(self.part, self.subject)

    def failed(self, problem: object) -> "Holding":
        backlog = self.backlog and replace(self.backlog, paused=False)
        return replace(self, status="failed", problem=str(problem), backlog=backlog)

    @property
    def is_paused(self) -> bool:
        return self.backlog is not None and self.backlog.paused


class Record:
    def __init__(self, patient: str, holdings: Iterable[Holding] = (), merged: Iterable[str] = ()) -> None:
        self.patient = patient
        self.holdings = {holding.key: holding for holding in holdings}
        self.merged = sorted(merged)
        """The ids of records that are known to have been merged into this one."""
        self.prefetched: list[fhir.Resource] = []
        """What a hook brought. It is never stored."""
        self.prefetch_problem: str | None = None

    @classmethod
    def unpack(cls, patient: str, packed: bytes | None, merged: Iterable[str] = ()) -> "Record":
        """A copy that cannot be read is fetched again."""
        holdings = []
        with suppress(zlib.error, msgspec.DecodeError):
            stored = zlib.decompress(packed or b"")
            holdings = _decode(stored) if len(stored) < _LONG_COPY_BYTES else _decode_long(stored)
        return cls(patient, (holding for holding in holdings if holding.part_name in PARTS), merged)

    def pack(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(list(self.holdings.values())), 1)

    def holding(self, part: Part, subject: str | None = None) -> Holding:
        subject = subject or self.patient
        return self.holdings.get(holding_key(part, subject)) or Holding(part.name, subject)

    def resources(self) -> list[fhir.Resource]:
        return [*(resource for holding in self.holdings.values() for resource in holding.resources), *self.prefetched]

    def patient_resource(self, subject: str | None = None) -> fhir.Patient | None:
        """As the server has it."""
        return next((r for r in self.holding(PATIENT, subject).resources if isinstance(r, fhir.Patient)), None)

    @property
    def size(self) -> int:
        return sum(len(holding.resources) for holding in self.holdings.values())

    @property
    def has_backlog(self) -> bool:
        return any(holding.is_paused for holding in self.holdings.values())

    @property
    def has_searched_for_vital_signs(self) -> bool:
        return "read" in (self.holding(OBSERVATIONS).status, self.holding(VITAL_SIGNS).status)

    def gaps(self) -> list[str]:
        """Why the chart is not whole: a line for each cause, with the parts that it kept from us."""
        by_problem: dict[str, dict[str, None]] = defaultdict(dict)
        for holding in self.holdings.values():
            if holding.status == "failed" or (holding.status == "not offered" and holding.part.required):
                by_problem[holding.problem][holding.part_name] = None
        gaps = [f"the {_in_words(list(parts))} could not be read: {problem}" for problem, parts in by_problem.items()]
        return [*gaps, self.prefetch_problem] if self.prefetch_problem else gaps

    def not_offered(self) -> list[str]:
        """The parts that the patient may be `low` without, as long as the card names them."""
        parts = [h.part for h in self.holdings.values() if h.status == "not offered" and not h.part.required]
        names = {part.name for part in parts if part not in (OBSERVATIONS, BEDSIDE)}
        # Without the one search for all Observations we still have vital signs and laboratory results.
        if BEDSIDE in parts:
            names.add("other observations")
        elif OBSERVATIONS in parts:
            names.add("uncategorised observations")
        return sorted(names)


_decode = msgspec.msgpack.Decoder(list[Holding]).decode
_decode_resource = msgspec.msgpack.Decoder(fhir.Resource).decode


def _decode_long(stored: bytes) -> list[Holding]:
    """Slower, but a resource at a time, so that what they repeat is never in memory all at once."""
    holdings, sharing = [], Sharing()
    for fields in msgspec.msgpack.decode(stored, type=list[dict[str, msgspec.Raw]]):
        encoded = (
            msgspec.msgpack.decode(fields.pop("resources"), type=list[msgspec.Raw]) if "resources" in fields else []
        )
        holding = msgspec.msgpack.decode(msgspec.msgpack.encode(fields), type=Holding)
        holdings.append(replace(holding, resources=[sharing.shared(_decode_resource(one)) for one in encoded]))
    return holdings


def holding_key(part: Part, subject: str) -> str:
    return f"{part.name}/{subject}"


def identity(resource: fhir.Resource) -> str:
    """Its name or, where a server sends no id, its content."""
    return resource.name if resource.id else repr(resource)


def by_identity(resources: Iterable[fhir.Resource]) -> dict[str, fhir.Resource]:
    return {identity(resource): resource for resource in resources}


def later_of(held: fhir.Resource | None, fresh: fhir.Resource) -> fhir.Resource:
    """A replica that lags may serve an earlier version. `lastUpdated` cannot tell: it may be set in the past."""
    versions = [str(one.meta.version_id) if one and one.meta else "" for one in (held, fresh)]
    is_earlier = all(version.isdecimal() and len(version) < 20 for version in versions) and int(versions[1]) < int(
        versions[0]
    )
    return held if held and is_earlier else fresh


def _in_words(names: list[str]) -> str:
    if len(names) > 3:
        return "record"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
