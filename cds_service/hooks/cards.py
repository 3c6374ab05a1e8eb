"""An assessment as a CDS Hooks card."""

import html
import re
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from cds_service.wording import OVERRIDES, Wording, ago
from models.assessment import Assessment
from models.policy.cohorts import Cohort
from models.policy.episodes import Episode

Card = dict[str, Any]
EXTENSION = "sepsis-cds.assessment"
_MARKUP = re.compile(r"[\\`*_\[\]|~#!]|(?<=\w):(?=//)|(?<=www)\.|@")


def risk_card(assessment: Assessment, cohorts: Sequence[Cohort]) -> Card:
    words = Wording(assessment, cohorts)
    shock = assessment.critical
    severity = "shock" if shock else assessment.tier
    findings = "\n".join(f"- {text(name)} **{text(value)}**, {age}" for name, value, age in words.findings())
    lines = "  \n".join(f"**{text(lead)}:** {text(line)}" for lead, line in words.lines())
    cautions = " ".join(words.cautions())
    return {
        "uuid": str(uuid.uuid4()),
        "summary": words.summary()[:139],
        "indicator": "critical" if shock else "warning" if assessment.tier in ("high", "unknown") else "info",
        "detail": "\n\n".join(filter(None, (findings, lines, cautions and f"_{cautions}_"))),
        # Epic remembers an override by this code. With one for each severity, a dismissal cannot hide a worsening.
        "source": {
            "label": "sepsis-cds",
            "topic": {"system": "urn:sepsis-cds:topic", "code": f"sepsis{severity}", "display": f"Sepsis: {severity}"},
        },
        "extension": {EXTENSION: assessment},
    }


def alert_card(assessment: Assessment, ringing: Episode | None, cohorts: Sequence[Cohort]) -> Card:
    card = risk_card(assessment, cohorts)
    if assessment.tier != "high" and ringing and ringing.rang_at:
        since = ago(datetime.fromtimestamp(ringing.rang_at, UTC), assessment.at)
        card["summary"] = f"Unanswered sepsis alert: high {since}, now {assessment.tier}"
        card["indicator"] = "warning"
    # Each time it rings has a topic of its own, or Epic would hide a break-through behind the last override.
    card["source"]["topic"]["code"] += f"alert{ringing.id[:8]}ring{ringing.rings}" if ringing else "alert"
    card["overrideReasons"] = [
        {"system": "urn:sepsis-cds:override", "code": code, "display": display} for code, display in OVERRIDES.items()
    ]
    return card


def fault_card(reasons: Sequence[str], not_offered: Sequence[str]) -> Card:
    lacking = f" Not available from the EHR: {', '.join(not_offered)}." if not_offered else ""
    return {
        "uuid": str(uuid.uuid4()),
        "summary": "Sepsis risk unknown: this patient could not be assessed",
        "indicator": "warning",
        "detail": text(f"The cause: {'; '.join(reasons)}. This does not mean that the patient is well.{lacking}"),
        "source": {"label": "sepsis-cds"},
    }


def text(words: str) -> str:
    """Safe inside Markdown, where EHRs also render HTML and turn addresses into links."""
    return html.escape(_MARKUP.sub(r"\\\g<0>", " ".join(words.split())), quote=False)
