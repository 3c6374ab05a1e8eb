"""Flaws in JSON for which a parser would refuse the whole document, although each spoils only one value."""

import re
from math import inf
from typing import Any

_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_BARE_NOT_A_NUMBER = re.compile(rb'"(?<=\w"): ?(NaN|-?Infinity)')
_MOST_REPLACEMENTS = 500_000
"""Each takes memory. Any flaws beyond these are left for the parser to refuse."""
_DEEPEST_READ = 32
LARGEST_INTEGER = 2**63 - 1
"""That msgpack, in which resources are stored, can hold."""


def mended(document: bytes) -> bytes:
    """With U+FFFD for each byte that is not UTF-8 and each escaped surrogate, and a space for each control character.

    A feed in Latin-1 leaves such bytes, and a note that was cut short within an emoji leaves half a surrogate pair.
    Whole pairs go too: no code, unit or id is written with them. Python's `json` writes a bare NaN, which is quoted.
    """
    text = document.decode("utf-8", "replace").encode()
    text = _SURROGATE.sub(rb"\\ufffd", text, count=_MOST_REPLACEMENTS)
    text = _BARE_NOT_A_NUMBER.sub(rb'":"\1"', text, count=_MOST_REPLACEMENTS)
    return text.translate(_CONTROLS_TO_SPACES)


def tidied(value: Any, depth: int = 0) -> Any:
    """Parsed JSON without its nulls, and with nothing too large or too deep to store.

    FHIR forbids null, but serialisers write it for an absent field.
    """
    if depth > _DEEPEST_READ:
        return None
    if isinstance(value, dict):
        return {key: tidied(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [tidied(item, depth + 1) for item in value if item is not None]
    if isinstance(value, int) and abs(value) > LARGEST_INTEGER:
        return inf if value > 0 else -inf
    return value
