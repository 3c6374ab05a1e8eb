"""Just the fields of FHIR R4 that we read, and a decoder in which one bad entry costs only itself.

fhir.resources is a hundred times slower, fails a whole Bundle on one entry, and refuses ids that Epic sends.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, field

MOST_NESTED_BUNDLES = 4


class NotFhirError(ValueError):
    """The message says what is wrong and where, and never quotes the content."""


class Element(msgspec.Struct, rename="camel", omit_defaults=True, gc=False, frozen=True):
    pass


class Extension(Element, frozen=True):
    url: str = ""
    value_date_time: str | None = None
    value_decimal: float | None = None


class Extended(Element, frozen=True):
    extension: tuple[Extension, ...] = ()


class Coding(Element, frozen=True):
    system: str = ""
    code: str = ""
    display: str = ""
    extension: tuple[Extension, ...] = ()


class Concept(Element, frozen=True):
    coding: tuple[Coding, ...] = ()
    text: str = ""

    def words(self) -> str:
        return " ".join([self.text, *(coding.display for coding in self.coding)]).strip()


class Reference(Element, frozen=True):
    reference: str = ""
    display: str = ""


class Period(Element, frozen=True):
    start: str | None = None
    end: str | None = None


class Quantity(Element, frozen=True):
    value: float | str | None = None
    comparator: str | None = None
    unit: str | None = None
    code: str | None = None


class Ratio(Element, frozen=True):
    numerator: Quantity = Quantity()
    denominator: Quantity = Quantity()


class SampledData(Element, frozen=True):
    origin: Quantity = Quantity()
    factor: float = 1
    dimensions: int = 1
    data: str = ""


class Repeat(Element, frozen=True):
    bounds_period: Period | None = None


class Timing(Element, frozen=True):
    event: tuple[str, ...] = ()
    repeat: Repeat = Repeat()


class Meta(Element, frozen=True):
    last_updated: str | None = None
    security: tuple[Coding, ...] = ()
    tag: tuple[Coding, ...] = ()


class Base(msgspec.Struct, rename="camel", omit_defaults=True, gc=False, tag_field="resourceType", tag=True):
    id: str = ""
    meta: Meta | None = None
    full_url: str = field(default="", name="_fullUrl")
    """Not FHIR: copied from the Bundle entry."""

    @property
    def name(self) -> str:
        return f"{type(self).__name__}/{self.id}" if self.id else self.full_url or type(self).__name__


class PatientLink(Element, frozen=True):
    other: Reference = Reference()
    type: str = ""


class Patient(Base):
    gender: str | None = None
    birth_date: str | None = None
    birth_extensions: Extended = field(default=Extended(), name="_birthDate")
    deceased_boolean: bool = False
    deceased_date_time: str | None = None
    link: tuple[PatientLink, ...] = ()


class RelatedPerson(Base):
    patient: Reference = Reference()
    relationship: tuple[Concept, ...] = ()


class Clinical(Base):
    subject: Reference = Reference()
    status: str = ""


class EncounterLocation(Element, frozen=True):
    location: Reference = Reference()
    status: str = ""
    physical_type: Concept = Concept()
    period: Period = Period()


class Encounter(Clinical):
    kind: Coding = field(default=Coding(), name="class")
    period: Period = Period()
    location: tuple[EncounterLocation, ...] = ()
    part_of: Reference = Reference()


class Component(Element, frozen=True):
    code: Concept = Concept()
    value_quantity: Quantity | None = None
    value_string: str | None = None
    value_integer: int | None = None
    value_boolean: bool | None = None
    value_codeable_concept: Concept | None = None
    value_ratio: Ratio | None = None
    value_range: Element | None = None
    value_sampled_data: SampledData | None = None
    value_date_time: str | None = None
    data_absent_reason: Element | None = None


class Observation(Clinical):
    code: Concept = Concept()
    category: tuple[Concept, ...] = ()
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    effective_timing: Timing | None = None
    issued: str | None = None
    value_quantity: Quantity | None = None
    value_string: str | None = None
    value_integer: int | None = None
    value_boolean: bool | None = None
    value_codeable_concept: Concept | None = None
    value_ratio: Ratio | None = None
    value_range: Element | None = None
    value_sampled_data: SampledData | None = None
    value_date_time: str | None = None
    data_absent_reason: Element | None = None
    interpretation: tuple[Concept, ...] = ()
    component: tuple[Component, ...] = ()
    has_member: tuple[Reference, ...] = ()
    contained: tuple[dict[str, Any], ...] = ()

    def parts(self) -> "tuple[Observation | Component, ...]":
        return self, *self.component


class Ingredient(Element, frozen=True):
    item_codeable_concept: Concept = Concept()


class Medication(Base):
    code: Concept = Concept()
    ingredient: tuple[Ingredient, ...] = ()


class Dosage(Element, frozen=True):
    route: Concept = Concept()
    dose: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class MedicationAdministration(Clinical):
    medication_codeable_concept: Concept | None = None
    medication_reference: Reference = Reference()
    effective_date_time: str | None = None
    effective_period: Period | None = None
    dosage: Dosage = Dosage()
    contained: tuple[dict[str, Any], ...] = ()


class Procedure(Clinical):
    code: Concept = Concept()
    performed_date_time: str | None = None
    performed_period: Period | None = None


class Condition(Clinical):
    code: Concept = Concept()
    clinical_status: Concept = Concept()
    verification_status: Concept = Concept()
    onset_date_time: str | None = None
    recorded_date: str | None = None
    abatement_date_time: str | None = None


class Member(Element, frozen=True):
    """Of a Group (`entity`) or of a List (`item`)."""

    entity: Reference | None = None
    item: Reference = Reference()
    period: Period = Period()
    inactive: bool = False
    deleted: bool = False


class Group(Base):
    member: tuple[Member, ...] = ()


class List(Base):
    entry: tuple[Member, ...] = ()


class Issue(Element, frozen=True):
    severity: str = ""
    code: str = ""
    details: Concept = Concept()


class OperationOutcome(Base):
    issue: tuple[Issue, ...] = ()


class Unreadable(Clinical):
    """Not FHIR: what is kept of a resource that broke the rules, so that it can be reported."""

    kind: str = ""
    problem: str = ""

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.id}" if self.id else self.kind


Resource = (
    Patient | Encounter | Observation | Medication | MedicationAdministration | Procedure | Condition
    | RelatedPerson | Group | List | OperationOutcome | Unreadable
)  # fmt: skip


class Link(Element, frozen=True):
    relation: str = ""
    url: str = ""


class _Entry(Element, frozen=True):
    full_url: str = ""
    resource: Resource | None = None


class _SoundBundle(Base, tag="Bundle"):
    total: int | None = None
    link: tuple[Link, ...] = ()
    entry: tuple[_Entry, ...] = ()


class _AnyResource(Element, frozen=True):
    resource_type: str
    id: Any = ""
    subject: Any = None
    total: Any = None
    link: Raw = Raw(b"[]")
    entry: Raw = Raw(b"[]")


class _AnyEntry(Element, frozen=True):
    full_url: Any = ""
    resource: Raw = Raw(b"null")


class Document(NamedTuple):
    """The resources of one JSON document, out of their Bundles."""

    resources: list[Resource]
    total: int | None = None
    links: tuple[Link, ...] = ()
    is_bundle: bool = False

    def link(self, relation: str) -> str | None:
        return next((link.url for link in self.links if link.relation == relation), None)


_READ = {kind.__name__ for kind in Resource.__args__}
_sound = msgspec.json.Decoder(Resource | _SoundBundle).decode


def decode(document: bytes | Raw, depth: int = 0) -> Document:
    """A resource or a Bundle of them. Types that we do not read are passed over."""
    try:
        try:
            found = _sound(document)
        except msgspec.ValidationError as error:
            return _salvage(document, str(error), depth)
    except RecursionError:
        raise NotFhirError("JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotFhirError(str(error) if isinstance(error, msgspec.DecodeError) else "text is not UTF-8") from None
    if not isinstance(found, _SoundBundle):
        return Document([found])
    resources = []
    for entry in found.entry:
        if (resource := entry.resource) is not None:
            resource.full_url = entry.full_url
            resources.append(resource)
    return Document(resources, found.total, found.link, is_bundle=True)


def _salvage(document: bytes | Raw, problem: str, depth: int) -> Document:
    found = msgspec.json.decode(document, type=_AnyResource)
    if found.resource_type == "Bundle":
        if depth == MOST_NESTED_BUNDLES:
            raise NotFhirError(f"Bundles are nested more than {MOST_NESTED_BUNDLES} deep")
        entries = msgspec.json.decode(found.entry, type=list[Raw] | None) or []
        links = msgspec.json.decode(found.link, type=tuple[Link, ...] | None) or ()
        resources = [resource for entry in entries for resource in _entry(entry, depth)]
        return Document(resources, found.total if isinstance(found.total, int) else None, links, is_bundle=True)
    if found.resource_type not in _READ:
        return Document([])
    try:
        # FHIR forbids null, but serialisers write it for an absent field.
        return Document([msgspec.convert(_without_nulls(msgspec.json.decode(document)), Resource, strict=False)])
    except msgspec.ValidationError:
        subject = found.subject.get("reference") if isinstance(found.subject, dict) else None
        about = Reference(subject if isinstance(subject, str) else "")
        return Document([Unreadable(id=str(found.id or ""), subject=about, kind=found.resource_type, problem=problem)])


def _entry(raw: Raw, depth: int) -> Iterator[Resource]:
    try:
        entry = msgspec.json.decode(raw, type=_AnyEntry)
        resources = [] if bytes(entry.resource) == b"null" else decode(entry.resource, depth + 1).resources
    except (msgspec.ValidationError, NotFhirError) as error:
        yield Unreadable(kind="Bundle.entry", problem=str(error))
        return
    for resource in resources:
        resource.full_url = resource.full_url or (entry.full_url if isinstance(entry.full_url, str) else "")
        yield resource


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value


def contained(holder: Observation | MedicationAdministration) -> Iterator[Resource]:
    for inner in holder.contained:
        try:
            yield from decode(msgspec.json.encode(inner)).resources
        except NotFhirError as error:
            yield Unreadable(kind=f"{holder.name} (contained)", problem=str(error))
