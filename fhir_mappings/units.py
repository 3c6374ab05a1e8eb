"""Converts by the unit that was sent. A unit that is not in `units.toml` converts to nothing."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

NO_UNIT = "none"
_KINDS = tomllib.loads((files("fhir_mappings") / "units.toml").read_text("utf-8"))
_ZERO_CELSIUS = {"[degF]": 32.0, "K": 273.15}
# Applied in order, after lower-casing.
_SPELLING_RULES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        # Spaces, an annotation that is not the whole unit, and the kind of a D-dimer unit.
        (r"\s|(?<=.)\{.*?\}|^\{.*?\}(?=.)|(?<=[l ])(feu|ddu)$", ""),
        (r"[µμ]|mc(?=[gl]|mol)", "u"),  # both micro signs
        ("º", "°"),  # the ordinal sign, typed for a degree
        ("⁹", "*9"),
        (r"(?<=10)³", "*3"),
        ("³", "3"),
        (r"^[x×*]?10(\^|e|\*\*?)", "10*"),  # x10^9, 10E9 and 10**9
        (r"/(hour|hr)$", "/h"),
    )
]


class Conversion(NamedTuple):
    factor: float
    zero: float = 0
    """Taken off before the factor is applied."""


def _key(spelling: str) -> str:
    if spelling.strip() in ("G/L", "G/l"):  # billions of cells, which in lower case would be grams
        return "giga/l"
    key = spelling.lower()
    for pattern, plain in _SPELLING_RULES:
        key = pattern.sub(plain, key)
    return key


_SIZES = {unit: (kind, float(size)) for kind, units in _KINDS.items() for unit, (size, *_) in units.items()}
_UCUM: dict[str, str] = {
    _key(spelling): unit
    for units in _KINDS.values()
    for unit, (_, *spellings) in units.items()
    for spelling in (unit, *spellings)
}


@lru_cache(4096)
def ucum(spelling: str) -> str | None:
    """The unit in `units.toml` that a spelling stands for."""
    key = _key(spelling)
    if key in _UCUM:
        return _UCUM[key]
    return "1" if re.fullmatch(r"\{.*\}", key) else None  # in UCUM a bare annotation is unity


def conversion(
    unit: str | None, to: str, grams_per_mole: float | None = None, charge: int | None = None
) -> Conversion | None:
    """From one unit of `units.toml` to another, or None if they measure different things."""
    if unit is None or unit not in _SIZES:
        return None
    (kind, size), (to_kind, to_size) = _SIZES[unit], _SIZES[to]
    if kind == to_kind:
        return Conversion(size / to_size, _ZERO_CELSIUS.get(unit, 0))
    per_mole = {"molar_concentration": 1, "mass_concentration": grams_per_mole, "charge_concentration": charge}
    have, want = per_mole.get(kind), per_mole.get(to_kind)
    return Conversion(size / have * want / to_size) if have and want else None
