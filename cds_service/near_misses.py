"""Finds a variable that was meant as a setting and would be ignored, such as `SEPSIS_CDS_SILENT_MODE`.

Not every unknown name can be refused: Kubernetes, Docker and a site's own scripts use the same prefix.
"""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

PREFIX = "SEPSIS_CDS_"

# What Kubernetes and Docker add to the name of a linked service, such as sepsis-cds or sepsis-cds-worker.
_LINK = re.compile(r"_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT|PORT_\d+_(TCP|UDP|SCTP)(_.+)?|ENV_.+)$")

# On difflib's scale of 0 to 1. SILENCE and SILENT score 0.77, CLIENT and SILENT 0.67.
_ALIKE_WORDS = 0.75
# Whole names need more, since one long word in common is enough for 0.83: HAPI_PASSWORD and FHIR_PASSWORD.
_ALIKE_NAMES = 0.85


def likely_meant(variable: str, value: str, names: Collection[str]) -> str | None:
    """The variable that this one nearly is, if any. `names` are those that are read, without the prefix."""
    variable = variable.upper()
    if variable in [PREFIX + name for name in names] or _has_another_use(variable, value):
        return None
    words = _words(variable)
    rest = _after_the_prefix(words)
    if rest:
        near = [name for name in names if _is_near(rest, _words(name))]
    elif words[:1] == ["SEPSIS"]:  # with CDS left out it may be another program's, so the rest must be exact
        rest = words[1:]
        near = [name for name in names if rest == _words(name)]
    else:
        return None
    if not near:
        return None
    return PREFIX + max(near, key=lambda name: _likeness("".join(rest), "".join(_words(name))))


def _has_another_use(variable: str, value: str) -> bool:
    names_a_linked_container = variable.endswith("_NAME") and value.startswith("/")  # Docker's /web/db
    return variable.startswith(f"{PREFIX}TEST_") or bool(_LINK.search(variable)) or names_a_linked_container


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Z0-9]+", name)


def _after_the_prefix(words: list[str]) -> list[str]:
    """Empty unless the words start with the prefix, which may be misspelt or run together with its neighbours."""
    for count in (2, 1):
        start = "".join(words[:count])
        if start.startswith("SEPSISCDS"):
            return _words(start.removeprefix("SEPSISCDS")) + words[count:]
        if _likeness(start, "SEPSISCDS") >= _ALIKE_NAMES:
            return words[count:]
    return []


def _is_near(given: list[str], setting: list[str]) -> bool:
    given_letters, setting_letters = "".join(given), "".join(setting)
    if _likeness(given_letters, setting_letters) >= _ALIKE_NAMES:  # whatever the separators
        return True
    if len(given) > len(setting) and _is_about_another_service(given, setting):
        return False
    has_every_word = _all_among(setting, given)
    lacks_one_word = len(given) == len(setting) - 1 and _all_among(given, setting)
    has_a_word_run_on = setting != ["HOST"] and given_letters.startswith(setting_letters)  # SILENTMODE, not HOSTNAME
    is_cut_short = len(given) == len(setting) > 1 and setting_letters.startswith(given_letters)  # FHIR_USER
    return has_every_word or lacks_one_word or has_a_word_run_on or is_cut_short


def _is_about_another_service(given: list[str], setting: list[str]) -> bool:
    """DB_HOST is the database's host, and WORKER_IMAGE is the image of the service named sepsis-cds-worker."""
    if setting == ["HOST"]:
        return given[0] != "HOST"
    return setting == ["WORKERS"] and "WORKER" in given


def _all_among(words: list[str], others: list[str]) -> bool:
    return all(any(_are_alike(word, other) for other in others) for word in words)


def _are_alike(word: str, other: str) -> bool:
    # A short word scores low after one slip, so slips are looked for apart: URI and ULR for URL.
    if len(word) == len(other):
        wrong_letters = sum(letter != right for letter, right in zip(word, other, strict=True))
        if wrong_letters <= 1 or sorted(word) == sorted(other):
            return True
    return _likeness(word, other) >= _ALIKE_WORDS


def _likeness(text: str, other: str) -> float:
    return SequenceMatcher(None, text, other).ratio()
