"""An assessment in the words that a clinician reads. All of it is plain text."""

from collections.abc import Sequence
from datetime import datetime

from models.assessment import Assessment, ModelResult, Value
from models.chart.chart import INTENSIVE_CARE
from models.chart.measures import MEASURES
from models.chart.skips import SkipKind
from models.policy.cohorts import Cohort, Model
from models.policy.episodes import Answer

Line = tuple[str, str]
"""A lead-in and its text."""

OVERRIDES: dict[Answer, str] = {
    "already-treated": "Already treated",
    "not-infection": "Not infection",
    "comfort-care": "Comfort care",
    "remind-later": "Remind me later",
}
_UNITS = {
    "Cel": "°C",
    "mm[Hg]": "mmHg",
    "10*9/L": "×10⁹/L",
    "ug/kg/min": "µg/kg/min",
    "{score}": "",
    "{INR}": "",
    "[pH]": "",
    "1": "",
}
_RAISED = ("high", "intermediate")
# Someone charted a value, and it could not be used. The other kinds are for whoever connects the server.
_UNREAD: tuple[SkipKind, ...] = ("unknown unit", "no unit", "unreadable value", "implausible")
_LONGEST_NOTE = 80


class Wording:
    def __init__(self, assessment: Assessment, cohorts: Sequence[Cohort]) -> None:
        self.assessment = assessment
        self.cohort = next((cohort for cohort in cohorts if cohort.name == assessment.cohort), None)
        self.models = {model.name: model for model in self.cohort.models} if self.cohort else {}

    def summary(self) -> str:
        result = self.assessment.model(self.assessment.contributing_model)
        if result is None:
            return "Sepsis risk unknown: not assessed"
        return f"{self.assessment.tier.capitalize()} sepsis risk: {self.brief(result)}"

    def brief(self, result: ModelResult) -> str:
        model = self.models.get(result.name)
        if model is None:  # stored by a pack that has since been taken out
            return f"{result.name} {result.value:g}"
        if model.pack:
            return f"{model.label}, {percent(result.value)} {model.pack.manifest.horizon}"
        if model.member:
            return f"{model.label}, {percent(result.value)}"
        if model.red_flag:
            return model.label
        return f"{model.label} {result.value:.3g}{model.suffix}"

    def outcome(self) -> str:
        """What the assessment's probability is the probability of."""
        for model in self.models.values():
            if model.pack and model.intermediate:
                return f"Sepsis: the chance {model.pack.manifest.outcome}"
        return "Sepsis"

    def findings(self) -> list[tuple[str, str, str]]:
        """The name, value and age of each."""
        return [
            (label(str(finding.measure)), amount(finding), ago(finding.time, self.assessment.at))
            for finding in self.assessment.findings
        ]

    def lines(self) -> list[Line]:
        """Everything after the findings."""
        assessment, lines = self.assessment, []
        if assessment.reason:
            lines.append(("Not assessed", f"{assessment.reason}. This does not mean that the patient is well."))
        if assessment.tier != "unknown":  # where it is unknown, the reason has named the gaps
            lines += [("Incomplete record", f"{gap}.") for gap in assessment.gaps]
            lines += [*self._chances(), *self._tree_paths(), *self._rules_own_lines()]
        return [*lines, *self._other_models(), *self._missing(), *self._not_offered(), *self._not_read()]

    def cautions(self) -> list[str]:
        cautions = []
        if self.assessment.tier == "low":
            cautions.append("A low risk does not rule sepsis out.")
        ward_kind = self.assessment.ward_kind
        outside_intensive_care = ward_kind is not None and ward_kind not in INTENSIVE_CARE
        if outside_intensive_care and self.cohort and self.cohort.caution_outside_intensive_care:
            cautions.append(self.cohort.caution_outside_intensive_care)
        if any(model.pack.manifest.simulated for model in self.models.values() if model.pack):
            cautions.append("A model here was fitted on simulated data.")
        return cautions

    def _results(self) -> list[tuple[Model, ModelResult]]:
        """Those whose model the site still has."""
        return [(self.models[result.name], result) for result in self.assessment.models if result.name in self.models]

    def _chances(self) -> list[Line]:
        lines = []
        for model, result in self._results():
            if model.pack is None:
                continue
            text = f"{percent(result.value)} chance {model.pack.manifest.outcome}."
            if result.tier in _RAISED and result.leader:
                text += f" Leading member: {result.leader.replace('_', ' ')}."
            if result.tier in _RAISED and result.sub_model:
                text += f" Leading sub-model: {_in_sentence(result.sub_model)}."
            lines.append((model.label.capitalize(), text))
        return lines

    def _tree_paths(self) -> list[Line]:
        if self.assessment.tier not in _RAISED:
            return []
        return [("Tree path", f"{' → '.join(result.met)}.") for model, result in self._results() if model.has_path]

    def _rules_own_lines(self) -> list[Line]:
        values = {result.name: result.value for result in self.assessment.models}
        lines = [model.card_line(values) for model in self.models.values() if model.card_line]
        return [line for line in lines if line]

    def _other_models(self) -> list[Line]:
        others = [self.brief(result) for result in self.assessment.models if self._is_also_listed(result)]
        return [("Also", f"{', '.join(others)}.")] if others else []

    def _is_also_listed(self, result: ModelResult) -> bool:
        model = self.models.get(result.name)
        if result.name == self.assessment.contributing_model:
            return False
        if model and model.pack:  # it has a line of its own
            return False
        if result.tier in _RAISED:
            return True
        if self.assessment.reason:  # a score from too thin a chart would reassure
            return False
        return model is not None and model.on_card

    def _missing(self) -> list[Line]:
        names = [_in_sentence(measure) for measure in self.assessment.missing]
        return [("Missing, and could matter", f"{', '.join(names)}.")] if names else []

    def _not_offered(self) -> list[Line]:
        """At every tier: `low` may be given without these parts, but only if the card says so."""
        if not self.assessment.not_offered:
            return []
        parts = _listed(self.assessment.not_offered)
        return [("Not available from the EHR", f"{parts}. This card does not reflect anything charted there.")]

    def _not_read(self) -> list[Line]:
        unread = [skip.measure for skip in self.assessment.skipped if skip.kind in _UNREAD and skip.measure]
        if not unread:
            return []
        values = "value" if len(unread) == 1 else "values"
        names = _listed([_in_sentence(measure) for measure in dict.fromkeys(unread)])
        return [("Not read", f"{len(unread)} charted {values}, for {names}.")]


def label(name: str) -> str:
    if name in MEASURES:
        return MEASURES[name].label
    return name.replace("rr_", "RR ").replace("_", " ")


def amount(value: Value) -> str:
    if not value.unit:  # a yes or a no, which may name a drug or an organism
        answer = "yes" if value.value else "no"
        return value.note[:_LONGEST_NOTE] or answer
    if value.unit == "wk":
        weeks, days = divmod(round(value.value * 7), 7)
        return f"{weeks}+{days} weeks"
    number, unit = f"{value.comparator or ''}{value.value:g}", _UNITS.get(value.unit, value.unit)
    if not unit or unit.startswith(("%", "/")):
        return f"{number}{unit}"
    return f"{number} {unit}"


def percent(probability: float) -> str:
    if probability < 0.001:
        return "under 0.1%"
    if probability < 0.095:
        return f"{probability:.1%}"
    return f"{probability:.0%}"


def ago(time: datetime, now: datetime) -> str:
    minutes = int((now - time).total_seconds() // 60)
    hours = minutes // 60
    if minutes <= 0:
        return "just now"
    if hours < 2:
        return f"{minutes} min ago"
    if hours < 72:
        return f"{hours} h ago"
    return f"{hours // 24} days ago"


def sentence(words: str) -> str:
    """With a capital, unless it opens with a name such as qSOFA."""
    first_word = words.partition(" ")[0]
    return words[0].upper() + words[1:] if first_word.islower() else words


def _in_sentence(name: str) -> str:
    """Without its capital, unless it is a name such as CRP or SpO2."""
    text = label(name)
    has_other_capitals = any(letter.isupper() for letter in text[1:])
    return text if has_other_capitals else text[0].lower() + text[1:]


def _listed(items: Sequence[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
