"""What a microbiology report says, phrase by phrase: one bottle may grow while the other does not.

The lists of words are this product's own.
"""

import re

_BETWEEN_PHRASES = re.compile(r"[;,\n]|\.\s(?!coli)|\band\b|\+")  # the stop in "E. coli" ends no phrase
_PENDING = re.compile(r"pending|in progress|to follow|received|incubat|cancel|\bif\b|\bwill\b")
_NEGATED = re.compile(r"\b(no|not|none|without|sterile|ngtd|neg|negative)\b")
_NEGATIVE_IN_A_NAME = re.compile(r"(gram|coag\w*)\W{0,2}neg(ative)?")
_ORGANISM = re.compile(
    r"gram.(neg|pos)|yeast|candida|\bcoli\b|staph|strep|cocc|bacill|bacter(?!ia)|ella\b|monas|proteus|serratia|"
    r"listeria|neisseria|ha?emophilus|clostridi|aureus|\b(mrsa|mssa|vre|gbs)\b"
)
_GROWTH = re.compile(r"positive|growth|isolated|detected")
# After "positive" or "negative", a bacillus is a shape under the microscope and not the genus.
_SKIN_FLORA = re.compile(
    r"coag\w*\W{0,2}neg|\bcons\b|epidermidis|hominis|capitis|haemolyticus|warneri|corynebact|diphtheroid|micrococc|"
    r"propionibact|cutibact|(?<!ive )\bbacillus (sp|cereus|subtilis)|viridans"
)


def grew(report: str) -> float | None:
    """1 if any phrase reports growth, else 0 if any denies it, else None."""
    answers = [_answer(phrase) for phrase in _phrases(report)]
    return max((answer for answer in answers if answer is not None), default=None)


def is_pending(report: str) -> bool:
    return bool(_PENDING.search(report.lower()))


def only_contaminants(report: str) -> bool:
    """Skin flora is named, and no other organism is."""
    text = re.sub(r"staph\w*, coag", "coag", report.lower())  # one name, written as two phrases
    skin_flora_named = False
    for phrase in _phrases(text):
        if _SKIN_FLORA.search(phrase):
            skin_flora_named = True
        elif _ORGANISM.search(phrase) and _answer(phrase) == 1:
            return False
    return skin_flora_named


def _phrases(report: str) -> list[str]:
    return _BETWEEN_PHRASES.split(report.lower())


def _answer(phrase: str) -> float | None:
    if _NEGATED.search(_NEGATIVE_IN_A_NAME.sub("", phrase)):
        return 0
    if _PENDING.search(phrase):
        return None
    if _ORGANISM.search(phrase) or _SKIN_FLORA.search(phrase) or _GROWTH.search(phrase):
        return 1
    return None
