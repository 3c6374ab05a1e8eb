"""Encounters to stays: since when the patient has been in hospital, and in what kind of ward."""

from dataclasses import replace

from fhir_mappings.draft import Draft
from fhir_mappings.references import relative
from fhir_mappings.resources import Encounter
from models.chart.chart import Stay, WardKind

_UNDER_WAY = frozenset({"arrived", "triaged", "in-progress", "onleave"})
_BY_CLASS: dict[str, WardKind] = {"EMER": "emergency", "AMB": "outpatient", "HH": "outpatient", "VR": "outpatient"}


def stays_of(draft: Draft, encounter: Encounter) -> list[Stay]:
    running = encounter.status in _UNDER_WAY
    if not encounter.period.start or not (running or encounter.status == "finished"):
        return []
    start, end = draft.span(None, encounter.period, running=running)
    # Some servers hold a stay in intensive care as an Encounter within the hospital's.
    whole = draft.find(encounter.part_of) if encounter.part_of.reference else None
    own = isinstance(whole, Encounter) and whole.subject == encounter.subject  # a newborn's is part of the mother's
    admitted = (
        draft.seconds(whole.period.start) if isinstance(whole, Encounter) and own and whole.period.start else start
    )
    visit = Stay(min(admitted, start), start, end, _BY_CLASS.get(encounter.kind.code), *_ward_and_bed(encounter))

    places = [
        replace(
            visit,
            start=max(start, draft.seconds(place.period.start)) if place.period.start else start,
            end=draft.seconds(place.period.end) if place.period.end else end,
            ward_kind=ward_kind,
        )
        for place in encounter.location
        if (ward_kind := draft.vocabulary.ward(place.location))
        and place.status not in ("planned", "reserved")
        and (place.status != "completed" or place.period.end)
    ]
    stays = [visit]
    for place in sorted(places, key=lambda stay: stay.start):
        last = stays[-1]
        if last.ward_kind == place.ward_kind and place.start <= last.end:  # a change of bed is no new admission
            stays[-1] = replace(last, end=max(last.end, place.end))
        else:
            stays.append(place)
    return stays


def _ward_and_bed(encounter: Encounter) -> tuple[str, str]:
    """By `physicalType` where it is given. Otherwise the first place listed is the ward and the last the bed."""
    here = [place for place in encounter.location if place.status in ("", "active") and not place.period.end]
    texts = (place.location.display or relative(place.location.reference) for place in here)
    names = ["".join(filter(str.isprintable, text[:80])) for text in texts] or [""]
    typed = {
        coding.code: name for place, name in zip(here, names, strict=False) for coding in place.physical_type.coding
    }
    return typed.get("wa", names[0]), typed.get("bd", typed.get("ro", names[-1]))
