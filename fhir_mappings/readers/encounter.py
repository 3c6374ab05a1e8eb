"""Encounters to spells: since when the patient has been in hospital, and in what kind of ward."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fhir_mappings.draft import Draft
from fhir_mappings.references import relative
from fhir_mappings.resources import Encounter, EncounterLocation
from fhir_mappings.times import UnreadableError
from models.chart.chart import Spell, WardKind

_UNDER_WAY = frozenset({"arrived", "triaged", "in-progress", "onleave"})
_BY_CLASS: dict[str, WardKind] = {"EMER": "emergency", "AMB": "outpatient", "HH": "outpatient", "VR": "outpatient"}
# Codes of http://terminology.hl7.org/CodeSystem/location-physical-type
_WARD, _ROOM, _BED = "wa", "ro", "bd"
_MOST_NESTED_ENCOUNTERS = 10
_LONGEST_PLACE_NAME = 80


def read_encounters(draft: Draft, encounters: Sequence[tuple[int, Encounter]]) -> None:
    for source, encounter in encounters:
        running = encounter.status in _UNDER_WAY
        took_place = running or encounter.status == "finished"
        if not took_place or not encounter.period.start:
            continue
        try:
            spells = _spells(draft, encounter, running=running)
        except UnreadableError as problem:
            draft.skip(source, problem, when=draft.span_window(source, None, encounter.period, running=running))
            continue
        draft.spells += spells
        if running:
            draft.under_way_since.append(spells[0].start)


def _spells(draft: Draft, encounter: Encounter, *, running: bool) -> list[Spell]:
    """First one for the whole Encounter, then one for each spell in a known kind of ward."""
    start, end = draft.span(None, encounter.period, running=running)
    outer = _part_of(draft, encounter)
    admitted = min(start, draft.seconds(outer.period.start)) if outer and outer.period.start else start
    ward, bed = _ward_and_bed(encounter)
    whole = Spell(
        admitted, start, end, _BY_CLASS.get(encounter.kind.code), ward, bed, _printable(_stay(draft, encounter))
    )

    spells = [whole]
    for spell in sorted(_in_known_wards(draft, encounter, whole), key=lambda spell: spell.start):
        last = spells[-1]
        if last.ward_kind == spell.ward_kind and spell.start <= last.end:  # a change of bed is no new admission
            spells[-1] = replace(last, end=max(last.end, spell.end))
        else:
            spells.append(spell)
    return spells


def _in_known_wards(draft: Draft, encounter: Encounter, whole: Spell) -> Iterator[Spell]:
    for place in encounter.location:
        ward_kind = draft.vocabulary.ward(place.location)
        not_yet_there = place.status in ("planned", "reserved")
        left_at_no_known_time = place.status == "completed" and not place.period.end
        if ward_kind is None or not_yet_there or left_at_no_known_time:
            continue
        start = max(whole.start, draft.seconds(place.period.start)) if place.period.start else whole.start
        end = draft.seconds(place.period.end) if place.period.end else whole.end
        yield replace(whole, start=start, end=end, ward_kind=ward_kind)


def _part_of(draft: Draft, encounter: Encounter) -> Encounter | None:
    """Some servers, MIMIC's among them, hold a stay in intensive care as an Encounter within the hospital's.

    A newborn's is part of the mother's, and hers is not the infant's own.
    """
    outer = draft.find(encounter.part_of) if encounter.part_of.reference else None
    return outer if isinstance(outer, Encounter) and draft.is_own(outer.subject.reference) else None


def _stay(draft: Draft, encounter: Encounter) -> str:
    """The name of the patient's own outermost Encounter."""
    names = [encounter.name]
    while len(names) < _MOST_NESTED_ENCOUNTERS and (outer := _part_of(draft, encounter)):
        if outer.name in names:  # a circle has no outermost, but all in it must agree on one
            return min(names[names.index(outer.name) :])
        names.append(outer.name)
        encounter = outer
    return names[-1]


def _ward_and_bed(encounter: Encounter) -> tuple[str, str]:
    """By `physicalType` where it is given. Otherwise the first place listed is the ward and the last the bed."""
    here = [place for place in encounter.location if place.status in ("", "active") and not place.period.end]
    if not here:
        return "", ""
    by_type = {coding.code: place for place in here for coding in place.physical_type.coding}
    ward = by_type.get(_WARD) or here[0]
    bed = by_type.get(_BED) or by_type.get(_ROOM) or here[-1]
    return _name(ward), _name(bed)


def _name(place: EncounterLocation) -> str:
    text = place.location.display or relative(place.location.reference)
    return _printable(re.sub(r"\s", " ", text[:_LONGEST_PLACE_NAME]))


def _printable(text: str) -> str:
    return "".join(character for character in text if character.isprintable())
