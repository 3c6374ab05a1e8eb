"""An assessment in the words that a clinician reads. All of it is plain text."""

from collections.abc import Sequence
from datetime import datetime

from models.assessment import Assessment, ModelResult, Value
from models.chart.chart import INTENSIVE_CARE
from models.chart.measures import MEASURES
from models.features.heart_rate_characteristics import Characteristics
from models.policy.cohorts import Cohort, Model
from models.policy.episodes import Answer

OVERRIDES: dict[Answer, str] = {
    "already-treated": "Already treated",
    "not-infection": "Not infection",
    "comfort-care": "Comfort care",
    "remind-later": "Remind me later",
}
_UNITS = {"Cel": "°C", "mm[Hg]": "mmHg", "10*9/L": "×10⁹/L", "ug/kg/min": "µg/kg/min"}
_UNITS |= dict.fromkeys(("{score}", "{INR}", "[pH]", "1"), "")
_SCORES_ON_CARD = ("news2", "qsofa", "sirs", "sofa", "insulin_sensitivity", "kaiser_eos", "nsofa", "phoenix")


class Wording:
    def __init__(self, assessment: Assessment, cohorts: Sequence[Cohort]) -> None:
        self.assessment = assessment
        self.models = {model.name: model for c in cohorts if c.name == assessment.cohort for model in c.models}

    def summary(self) -> str:
        assessment, result = self.assessment, self.assessment.model(self.assessment.contributing_model)
        if result is None:
            return "Sepsis risk unknown: not assessed"
        return f"{assessment.tier.capitalize()} sepsis risk: {self.brief(result)}"

    def brief(self, result: ModelResult) -> str:
        model = self.models.get(result.name)
        if model is None:  # stored by a pack that has since been taken out
            return f"{result.name} {result.value:g}"
        if model.pack:
            return f"{model.label}, {percent(result.value)} {model.pack.manifest.horizon}"
        if model.member:
            return f"{model.label}, {percent(result.value)}"
        return model.label if model.red_flag else f"{model.label} {result.value:.3g}{model.suffix}"

    def outcome(self) -> str:
        """What the assessment's probability is the probability of."""
        fitted = (model.pack.manifest for model in self.models.values() if model.pack and model.intermediate)
        return next((f"Sepsis: the chance {about.outcome}" for about in fitted), "Sepsis")

    def findings(self) -> list[tuple[str, str, str]]:
        """The name, value and age of each."""
        return [(label(str(f.measure)), amount(f), ago(f.time, self.assessment.at)) for f in self.assessment.findings]

    def lines(self) -> list[tuple[str, str]]:
        """Everything after the findings, each with its lead-in."""
        assessment = self.assessment
        lines = (
            [("Not assessed", f"{assessment.reason}. This does not mean that the patient is well.")]
            if assessment.reason
            else []
        )
        if assessment.tier != "unknown":
            lines += [("Incomplete record", f"{gap}.") for gap in assessment.gaps]
            lines += [self._chance(self.models[r.name], r) for r in assessment.models if self._pack(r)]
            lines += self._path() + self._heart_rate_characteristics()
        others = [
            self.brief(result)
            for result in assessment.models
            if result.name != assessment.contributing_model
            and not self._pack(result)
            and (result.tier in ("high", "intermediate") or (result.name in _SCORES_ON_CARD and not assessment.reason))
        ]
        unread = sum(
            " for " in entry.reason and not entry.reason.startswith("no value") for entry in assessment.skipped
        )
        for lead, text in (
            ("Also", ", ".join(others)),
            ("Missing, and could matter", ", ".join(map(_in_sentence, assessment.missing))),
            ("Not available from the EHR", ", ".join(assessment.not_offered)),
            ("Not read", f"{unread} charted value{'s' * (unread > 1)}" if unread else ""),
        ):
            lines += [(lead, f"{text}.")] if text else []
        return lines

    def cautions(self) -> list[str]:
        assessment = self.assessment
        cautions = ["A low risk does not rule sepsis out."] if assessment.tier == "low" else []
        if assessment.cohort == "adult" and assessment.ward_kind and assessment.ward_kind not in INTENSIVE_CARE:
            cautions.append("The model was developed in intensive care, and this patient is outside that setting.")
        if any(model.pack and model.pack.manifest.simulated for model in self.models.values()):
            cautions.append("A model here was fitted on simulated data.")
        return cautions

    def _pack(self, result: ModelResult) -> bool:
        return result.name in self.models and self.models[result.name].pack is not None

    def _path(self) -> list[tuple[str, str]]:
        tree = self.assessment.model("tree")
        return [("Tree path", f"{' → '.join(tree.met)}.")] if tree and self.assessment.tier != "low" else []

    def _heart_rate_characteristics(self) -> list[tuple[str, str]]:
        sd, entropy, r1, r2 = map(self.assessment.model, Characteristics._fields)
        if not (sd and entropy and r1 and r2):
            return []
        asymmetry = f", R2/R1 {r2.value / r1.value:.1f}" if r1.value else ""
        return [("RR intervals over 12 h", f"SD {sd.value:.0f} ms, sample entropy {entropy.value:.2f}{asymmetry}.")]

    def _chance(self, model: Model, result: ModelResult) -> tuple[str, str]:
        assert model.pack
        led = ""
        if result.tier in ("high", "intermediate"):
            led += f" Leading member: {result.leader.replace('_', ' ')}." if result.leader else ""
            led += f" Leading sub-model: {_in_sentence(result.sub_model)}." if result.sub_model else ""
        return model.label.capitalize(), f"{percent(result.value)} chance {model.pack.manifest.outcome}.{led}"


def label(name: str) -> str:
    return MEASURES[name].label if name in MEASURES else name.replace("rr_", "RR ").replace("_", " ")


def amount(value: Value) -> str:
    if not value.unit:
        return value.note[:80] or ("yes" if value.value else "no")
    unit = _UNITS.get(value.unit, value.unit)
    if unit == "wk":
        return "{}+{} weeks".format(*divmod(round(value.value * 7), 7))
    return f"{value.comparator or ''}{value.value:g}{' ' * (unit[:1] not in '%/')}{unit}"


def percent(probability: float) -> str:
    return "under 0.1%" if probability < 0.001 else f"{probability:.{1 if probability < 0.095 else 0}%}"


def ago(time: datetime, now: datetime) -> str:
    minutes = int((now - time).total_seconds() // 60)
    if minutes < 120:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    return f"{minutes // 60} h ago" if minutes < 72 * 60 else f"{minutes // (24 * 60)} days ago"


def sentence(words: str) -> str:
    """With a capital, unless it opens with a name such as qSOFA."""
    return words[:1].upper() + words[1:] if words.partition(" ")[0].islower() else words


def _in_sentence(name: str) -> str:
    text = label(name)
    return text if any(letter.isupper() for letter in text[1:]) else text[0].lower() + text[1:]
