"""What codes, units and answers mean: the tables that ship, and before them a site's own."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from fhir_mappings.references import relative
from fhir_mappings.resources import Concept, Reference
from fhir_mappings.site_file import SiteCode, SiteFile
from fhir_mappings.units import NO_UNIT, Conversion, conversion, ucum
from models.chart.chart import WardKind
from models.chart.measures import MEASURES, Measure, shipped_rows
from models.errors import InputError

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
OWN = "urn:sepsis-cds:measure"
"""A code system in which each measure's name is its code, for those that have no standard one."""
IGNORE = "ignore"
_SAME_SYSTEM = {"urn:oid:2.16.840.1.113883.6.1": LOINC, "https://loinc.org": LOINC}
_ICD10 = "http://hl7.org/fhir/sid/icd-10"
_SHORTEST_ICD10, _LONGEST_ICD10 = len("J18"), len("S72.001A")
_ORDINAL = "http://hl7.org/fhir/StructureDefinition/ordinalValue"
WARDS: dict[str, WardKind] = {
    "medical icu": "medical_icu",
    "micu": "medical_icu",
    "surgical icu": "surgical_icu",
    "sicu": "surgical_icu",
    "icu": "icu",
    "nicu": "neonatal_icu",
    "picu": "paediatric_icu",
}


class Codes(msgspec.Struct, frozen=True):
    """A row of `codes.csv`. The first LOINC code is the one that we write; `code*n` multiplies the value by n."""

    measure: str
    loinc: str = ""
    snomed: str = ""
    icd10: str = ""
    grams_per_mole: float | None = None
    charge: int | None = None
    further_units: str = ""
    """`unit=factor`, for units that this measure alone accepts."""


class Drug(msgspec.Struct, frozen=True):
    name: str
    kind: Literal["antibiotic", "vasoactive", "steroid", "insulin", "enteral_feed", "parenteral_feed"]
    rxnorm: str = ""
    other_names: str = ""


class Meaning(NamedTuple):
    measure: Measure
    scale: float = 1
    unit: str | None = None
    """What the site says that a value without a unit is in."""


CODES = {
    row["measure"]: msgspec.convert(row, Codes, strict=False) for row in shipped_rows("fhir_mappings", "codes.csv")
}
DRUGS = {row["name"]: msgspec.convert(row, Drug) for row in shipped_rows("fhir_mappings", "drugs.csv")}
_ANSWERS = {
    measure: {answer.lower(): float(value) for answer, value in answers.items()}
    for measure, answers in tomllib.loads((files("fhir_mappings") / "answers.toml").read_text("utf-8")).items()
}


def _standard_codes() -> dict[tuple[str, str], list[Meaning]]:
    meanings = defaultdict(list, {(OWN, name): [Meaning(measure)] for name, measure in MEASURES.items()})
    for row in CODES.values():
        for system, codes in ((LOINC, row.loinc), (SNOMED, row.snomed), (_ICD10, row.icd10)):
            for code, _, scale in (entry.partition("*") for entry in codes.split()):
                meanings[system, code].append(Meaning(MEASURES[row.measure], float(scale or 1)))
    return dict(meanings)


_STANDARD = _standard_codes()
_RANK = {measure: rank for rank, measure in enumerate(dict.fromkeys([*CODES, *MEASURES]))}


class Vocabulary:
    def __init__(self, site: SiteFile | None = None) -> None:
        site = site or SiteFile()
        self.timezone = site.timezone
        self._units = {spelling: _known_unit(unit, f"units.{spelling}") for spelling, unit in site.units.items()}
        self._answers = {_plain(answer): value for answer, value in site.answers.items()}
        self._wards = WARDS | {_plain(name): kind for name, kind in site.locations.items()}
        self.site_codes = {_split(key): _checked(key, entry) for key, entry in site.codes.items()}

    @classmethod
    def of_site(cls, path: Path | None) -> "Vocabulary":
        site = SiteFile.read(path) if path else None
        try:
            return cls(site)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def site_code(self, concept: Concept) -> SiteCode | None:
        for coding in concept.coding:
            if own := self.site_codes.get((coding.system, coding.code)):
                return own
        return None

    def meanings(self, concept: Concept) -> list[Meaning] | None:
        """The measures that a code may stand for, the likeliest first. None if it is unknown, empty if ignored."""
        if self.site_codes and (own := self.site_code(concept)):
            return [Meaning(MEASURES[own.measure], unit=own.unit)] if own.measure in MEASURES else []
        found: list[Meaning] = []
        for coding in concept.coding:
            if coding.system.startswith(_ICD10):  # its national editions too, by the code's leading characters
                for length in range(_SHORTEST_ICD10, min(len(coding.code), _LONGEST_ICD10) + 1):
                    found += _STANDARD.get((_ICD10, coding.code[:length]), ())
            else:
                found += _STANDARD.get((_SAME_SYSTEM.get(coding.system, coding.system), coding.code), ())
        return sorted(found, key=lambda meaning: _RANK[meaning.measure.name]) or None

    def search_codes(self, measures: Collection[str]) -> list[str]:
        """The `system|code` of each Observation code for these measures, escaped for a search."""
        codes = []
        for (system, code), (likeliest, *_) in _STANDARD.items():
            name = likeliest.measure.name
            # A search must fit in a URL, so our own code is asked for only where LOINC has none.
            is_needless = system == OWN and name in CODES and CODES[name].loinc
            if name in measures and system != _ICD10 and not is_needless:
                codes.append((system, code))
        codes += [key for key, entry in self.site_codes.items() if entry.measure in measures]
        return ["|".join(re.sub(r"([\\,|$])", r"\\\1", part) for part in key) for key in codes]

    def unit(self, code: str | None, text: str | None) -> str | None:
        """From a Quantity's code, or its text where the code is not one we know. None if neither is."""
        if not code and not text:
            return NO_UNIT
        for spelling in (code, text):
            if spelling and (unit := self._units.get(spelling[:80]) or ucum(spelling[:80])):
                return unit
        return None

    def answer(self, measure: Measure, concept: Concept) -> float | None:
        """By the site's answers, then by those that ship, and last by the score that a coding states for itself."""
        answers = _ANSWERS.get(measure.name, {} if measure.unit else _ANSWERS["yes_or_no"])
        words = [_plain(text).strip(" .") for text in (concept.text, *(coding.display for coding in concept.coding))]
        own = [*(_plain(f"{coding.system}|{coding.code}") for coding in concept.coding), *words]
        standard = [*(coding.code.lower() for coding in concept.coding if coding.system in (LOINC, SNOMED)), *words]
        found = [self._answers.get(answer) for answer in own] + [answers.get(answer) for answer in standard]
        if measure.unit:
            extensions = (extension for coding in concept.coding for extension in coding.extension)
            found += [extension.value_decimal for extension in extensions if extension.url == _ORDINAL]
        return next((value for value in found if value is not None), None)

    def ward(self, location: Reference) -> WardKind | None:
        by_reference = self._wards.get(relative(location.reference).lower())
        return by_reference or self._wards.get(_plain(location.display))


@lru_cache(4096)
def to_measure(name: str, unit: str | None) -> Conversion | None:
    """From a unit of `units.toml` to the measure's own."""
    codes = CODES.get(name) or Codes(name)
    further = dict(entry.split("=") for entry in codes.further_units.split())
    if unit in further:
        return Conversion(float(further[unit]))
    if not MEASURES[name].unit:
        return Conversion(1) if unit in (NO_UNIT, "1") else None
    return conversion(unit, MEASURES[name].unit, codes.grams_per_mole, codes.charge)


def _plain(text: str) -> str:
    """In lower case, with one ordinary space between words: pasted names bring no-break spaces, tabs and padding."""
    return " ".join(text.lower().split())


def _split(key: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(.*)\|(.+)", key)):
        raise InputError(f'codes.{key}: write a code as "system|code"')
    return match[1].strip(), match[2].strip()


def _checked(key: str, entry: SiteCode) -> SiteCode:
    name, names = entry.measure.lower(), [*MEASURES, *DRUGS, IGNORE]
    if name not in names:
        close = get_close_matches(name, names, 1)
        hint = f"; did you mean '{close[0]}'?" if close else ""
        raise InputError(f"codes.{key}: '{entry.measure}' is not a measure or a drug{hint}")
    unit = _known_unit(entry.unit, f"codes.{key}") if entry.unit else None
    if unit and name in MEASURES and not to_measure(name, unit):
        raise InputError(f"codes.{key}: '{entry.unit}' is not a unit of {name}")
    return entry.model_copy(update={"measure": name, "unit": unit})


def _known_unit(spelling: str, where: str) -> str:
    if unit := ucum(spelling):
        return unit
    raise InputError(f"{where}: unknown unit '{spelling}'")
