"""JSON to resources, in such a way that one bad entry costs only itself."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from fhir_mappings.json_text import mended, tidied
from fhir_mappings.resources import (
    Base,
    Component,
    Concept,
    Element,
    Medication,
    MedicationAdministration,
    Meta,
    Observation,
    Period,
    Reference,
    Resource,
    Timing,
    Unreadable,
)

MOST_NESTED_BUNDLES = 4
MOST_UNREADABLE_ENTRIES = 10_000
# The work of reading goes by the number of things in a document, so their number is limited by its size. Real FHIR
# with no white space spends about 40 bytes on an object, 30 on a value (15 if most are null) and 500 on an entry.
FEWEST_BYTES_FOR_EACH = {b"{": 16, b"[": 8, b",": 8}
FEWEST_BYTES_FOR_AN_ENTRY = 64
"""A component or a contained resource counts as an entry."""
SMALLEST_ALLOWANCE_BYTES = 4 * 2**20
"""A smaller document may hold as much as one of this size."""


class NotFhirError(ValueError):
    """The message says what is wrong and where, and never quotes the content."""


class OverLimitError(NotFhirError):
    """The document is past one of the limits above, and none of it is read."""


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


class Document(NamedTuple):
    """The resources of one JSON document, out of their Bundles."""

    resources: list[Resource]
    total: int | None = None
    links: tuple[Link, ...] = ()
    is_bundle: bool = False
    hollow_entries: int = 0
    """With no resource, as for a request of a batch that failed."""

    def link(self, relation: str) -> str | None:
        return next((link.url for link in self.links if link.relation == relation), None)


_NULL = Raw(b"null")


class _AnyResource(Element, frozen=True):
    resource_type: str
    total: Raw = _NULL
    link: Raw = _NULL
    entry: Raw = _NULL


class _AnyEntry(Element, frozen=True):
    full_url: Raw = _NULL
    resource: Raw = _NULL


class _Pointer(Element, frozen=True):
    reference: str = ""


class _Stamp(Element, frozen=True):
    last_updated: str | None = None


class _Coded(Element, frozen=True):
    code: Concept = Concept()


UNKNOWN_KIND = "Bundle.entry"
"""The `kind` of an Unreadable entry that does not even say what it is."""
_READ = {kind.__name__: kind for kind in Resource.__args__}
_READ_IN_LOWER_CASE = {name.lower(): name for name in _READ} | {"bundle": UNKNOWN_KIND}
# With `float_hook`, a number too large for a float is infinite instead of an error.
_decode_sound = msgspec.json.Decoder(Resource | _SoundBundle, float_hook=float).decode
_decode_untyped = msgspec.json.Decoder(float_hook=float).decode
_decode_any_resource = msgspec.json.Decoder(_AnyResource).decode
_decode_any_entry = msgspec.json.Decoder(_AnyEntry).decode


def decode(document: bytes | Raw) -> Document:
    """A resource or a Bundle of them. Types that we do not read are passed over."""
    size = max(len(document), SMALLEST_ALLOWANCE_BYTES)
    _refuse_if_dense(document, size)
    try:
        try:
            return _Decoding(size).document(document)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _Decoding(size).document(mended(bytes(document)))
    except RecursionError:
        raise OverLimitError("JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise NotFhirError(str(error)) from None


def _refuse_if_dense(document: bytes | Raw, size: int) -> None:
    """Counting takes no memory, and so comes before parsing."""
    for mark, fewest_bytes in FEWEST_BYTES_FOR_EACH.items():
        most = size // fewest_bytes
        if len(document) > most and bytes(document).count(mark) > most:
            raise OverLimitError(f"JSON has more than one '{mark.decode()}' in every {fewest_bytes} bytes")


class _Decoding:
    """Of one document: all at once if it is sound, and otherwise entry by entry."""

    def __init__(self, size: int) -> None:
        self._entries_left = size // FEWEST_BYTES_FOR_AN_ENTRY
        self._unreadable_left = MOST_UNREADABLE_ENTRIES
        self._hollow_entries = 0

    def document(self, text: bytes | Raw, bundles_around: int = 0) -> Document:
        try:
            found = _decode_sound(text)
        except msgspec.ValidationError as error:
            problem = str(error)
        else:
            if isinstance(found, _SoundBundle):
                return self._sound_bundle(found, bundles_around)
            return Document([self._admit(found)])
        outline = _decode_any_resource(text)
        if outline.resource_type == "Bundle":
            return self._flawed_bundle(outline, bundles_around)
        if outline.resource_type in _READ:
            return Document([self._admit(_flawed_resource(text, outline.resource_type, problem))])
        if kind := _misspelt(outline.resource_type):
            return Document([self._admit(_unreadable(text, kind, "`resourceType` is misspelt"))])
        return Document([])

    def _sound_bundle(self, bundle: _SoundBundle, bundles_around: int) -> Document:
        _refuse_if_nested(bundles_around)
        self._count_entries(len(bundle.entry))
        resources = []
        for entry in bundle.entry:
            if (resource := entry.resource) is not None:
                resource.full_url = entry.full_url
                resources.append(self._admit(resource))
        return Document(resources, bundle.total, bundle.link, True, len(bundle.entry) - len(resources))

    def _flawed_bundle(self, bundle: _AnyResource, bundles_around: int) -> Document:
        _refuse_if_nested(bundles_around)
        # A link that cannot be read fails the Bundle: to pass over it might lose the next page unnoticed.
        links = msgspec.convert(tidied(_decode_untyped(bundle.link)), tuple[Link, ...] | None) or ()
        entries = msgspec.json.decode(bundle.entry, type=list[Raw] | None) or []
        self._count_entries(len(entries))
        hollow_before = self._hollow_entries
        resources = [resource for entry in entries for resource in self._entry(entry, bundles_around + 1)]
        return Document(resources, _made_out(bundle.total, int), links, True, self._hollow_entries - hollow_before)

    def _entry(self, text: Raw, bundles_around: int) -> list[Resource]:
        try:
            entry = _decode_any_entry(text)
            if entry.resource == _NULL:
                self._hollow_entries += 1
                return []
            resources = self.document(entry.resource, bundles_around).resources
        except msgspec.ValidationError as error:
            return [self._admit(Unreadable(kind=UNKNOWN_KIND, problem=str(error)))]
        full_url = _made_out(entry.full_url, str) if resources else None
        for resource in resources:
            resource.full_url = resource.full_url or full_url or ""
        return resources

    def _admit(self, resource: Resource) -> Resource:
        """Counts it against the limits, and makes what it contains fit to store."""
        if type(resource) is Observation:
            if resource.component:
                self._count_entries(len(resource.component))
        elif type(resource) is Unreadable:
            self._unreadable_left -= 1
            if self._unreadable_left < 0:
                raise OverLimitError(f"more than {MOST_UNREADABLE_ENTRIES:,} entries are not valid FHIR")
            return resource
        elif type(resource) is not MedicationAdministration:
            return resource
        if resource.contained:
            self._count_entries(len(resource.contained))
            resource.contained = tuple(tidied(inner) for inner in resource.contained)
        return resource

    def _count_entries(self, number: int) -> None:
        self._entries_left -= number
        if self._entries_left < 0:
            raise OverLimitError(f"there is more than one entry in every {FEWEST_BYTES_FOR_AN_ENTRY} bytes")


def _refuse_if_nested(bundles_around: int) -> None:
    if bundles_around >= MOST_NESTED_BUNDLES:
        raise OverLimitError(f"Bundles are nested more than {MOST_NESTED_BUNDLES} deep")


def _misspelt(resource_type: str) -> str | None:
    """What a type that we do not read may have been meant for. None if it looks like one of FHIR's others."""
    if meant := _READ_IN_LOWER_CASE.get(resource_type.strip().lower()):
        return meant
    return None if resource_type.isascii() and resource_type.isalpha() else UNKNOWN_KIND


def _flawed_resource(text: bytes | Raw, kind: str, problem: str) -> Resource:
    """Nulls, and numbers in quotes, are forgiven. Of a resource with any other flaw, what can be made out is kept."""
    forgiven: Resource | None = _made_out(text, _READ[kind])
    return forgiven or _unreadable(text, kind, problem)


def _unreadable(text: bytes | Raw, kind: str, problem: str) -> Unreadable:
    fields = msgspec.json.decode(text, type=dict[str, Raw])

    def saved(name: str, as_type: Any) -> Any:
        return _made_out(fields[name], as_type) if name in fields else None

    remains: Observation | MedicationAdministration | Medication | None = None
    if kind == "Observation":
        remains = Observation(
            code=saved("code", Concept) or Concept(),
            category=saved("category", tuple[Concept, ...]) or (),
            effective_date_time=saved("effectiveDateTime", str),
            effective_instant=saved("effectiveInstant", str),
            effective_period=saved("effectivePeriod", Period),
            effective_timing=saved("effectiveTiming", Timing),
            issued=saved("issued", str),
            component=(*_codes_of_parts(fields.get("component")), *_codes_of_parts(fields.get("contained"))),
        )
    elif kind == "MedicationAdministration":
        remains = MedicationAdministration(
            medication_codeable_concept=saved("medicationCodeableConcept", Concept),
            medication_reference=saved("medicationReference", Reference) or Reference(),
            effective_date_time=saved("effectiveDateTime", str),
            effective_period=saved("effectivePeriod", Period),
        )
    elif kind == "Medication":
        remains = Medication(code=saved("code", Concept) or Concept())
    subject, stamp = saved("subject", _Pointer), saved("meta", _Stamp)
    return Unreadable(
        id=str(saved("id", str | int) or ""),
        meta=Meta(stamp.last_updated) if stamp else None,
        subject=Reference(subject.reference if subject else saved("subject", str) or ""),
        status=saved("status", str) or "",
        kind=kind,
        problem=problem,
        remains=remains,
    )


def _codes_of_parts(parts: Raw | None) -> list[Component]:
    if parts is None or parts == _NULL:
        return []
    coded = _made_out(parts, list[_Coded])
    if coded is None:
        return [Component()]
    return [Component(code) for code in dict.fromkeys(part.code for part in coded)]


def _made_out(text: bytes | Raw, as_type: Any) -> Any:
    """Read as leniently as may be. None if it is still not of that type."""
    try:
        return msgspec.convert(tidied(_decode_untyped(text)), as_type, strict=False)
    except msgspec.ValidationError:
        return None


def contained(holder: Observation | MedicationAdministration) -> Iterator[Resource]:
    for inner in holder.contained:
        kind = inner.get("resourceType")
        if not isinstance(kind, str):
            yield Unreadable(kind=UNKNOWN_KIND, problem="a contained resource has no `resourceType`")
        elif kind in _READ:
            try:
                yield msgspec.convert(tidied(inner), _READ[kind], strict=False)
            except msgspec.ValidationError as error:
                yield _unreadable(msgspec.json.encode(inner), kind, str(error))
        elif kind != "Bundle" and (meant := _misspelt(kind)):
            yield _unreadable(msgspec.json.encode(inner), meant, "`resourceType` is misspelt")
