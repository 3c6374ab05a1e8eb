"""Just the fields of FHIR R4 that we read.

fhir.resources is a hundred times slower, fails a whole Bundle on one entry, and refuses ids that Epic sends.
"""

from typing import Annotated, Any

import msgspec
from msgspec import field

from fhir_mappings.json_text import LARGEST_INTEGER

Integer = Annotated[int, msgspec.Meta(ge=-LARGEST_INTEGER, le=LARGEST_INTEGER)]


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
    dimensions: Integer = 1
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
    version_id: str | int | None = None


class Base(msgspec.Struct, rename="camel", omit_defaults=True, gc=False, tag_field="resourceType", tag=True):
    id: str = ""
    meta: Meta | None = None
    full_url: str = field(default="", name="_fullUrl")
    """Not FHIR: copied from the Bundle entry."""

    @property
    def name(self) -> str:
        kind = type(self).__name__
        if self.id:
            return f"{kind}/{self.id}"
        return self.full_url or kind

    @property
    def last_updated(self) -> str | None:
        return self.meta.last_updated if self.meta else None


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
    value_integer: Integer | None = None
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
    value_integer: Integer | None = None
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
    remains: Observation | MedicationAdministration | Medication | None = None
    """The codes and times that could be made out, and never a value. A code that could not is left empty."""

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.id}" if self.id else self.kind


Resource = (
    Patient | Encounter | Observation | Medication | MedicationAdministration | Procedure | Condition
    | RelatedPerson | Group | List | OperationOutcome | Unreadable
)  # fmt: skip
