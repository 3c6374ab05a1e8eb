"""How the service has been doing: its alerts, their answers, and whether the patients still resemble a pack's."""

from collections import Counter
from collections.abc import Collection
from statistics import median
from typing import NamedTuple

from cds_service.service import Service
from cds_service.store.events import RINGS
from models.assessment import TIERS
from models.chart.measures import DAY

DAYS = 30
DRIFT = 0.25
"""A difference in share that is marked."""
_COMMON = 0.2


class Comparison(NamedTuple):
    name: str
    here: float | None
    in_development: float

    @property
    def drifted(self) -> bool:
        return self.here is not None and abs(self.here - self.in_development) >= DRIFT


class PackDrift(NamedTuple):
    label: str
    version: str
    patients: int
    tiers: list[Comparison]
    coverage: list[Comparison]


class Quality(NamedTuple):
    patient_days: float
    alerts: int
    answers: Counter[str]
    median_minutes_to_answer: float | None
    tier_mix: dict[str, float]
    packs: list[PackDrift]


def quality(service: Service) -> Quality:
    since = (service.now() // DAY - DAYS) * DAY
    days, events = (
        service.store.rounds.patient_days(since),
        list(service.store.events.since(since, (*RINGS, "answered"))),
    )
    # An answer that came too late to silence anything has no waiting time, and is not counted.
    answers = [event.detail for event in events if event.action == "answered" and "waited" in event.detail]
    listings = [patient.listing for patient in service.store.patients.listed(service.now())]

    def mix(cohorts: Collection[str] = ()) -> dict[str, float]:
        spent = {
            tier: sum(d for (c, t), d in days.items() if t == tier and (not cohorts or c in cohorts)) for tier in TIERS
        }
        return {tier: spent[tier] / total for tier in reversed(TIERS)} if (total := sum(spent.values())) else {}

    packs = []
    for about in {m.name: m.pack.manifest for c in service.cohorts for m in c.models if m.pack}.values():
        own = [listing for listing in listings if listing.assessment.cohort in about.cohorts]
        having, tiers = Counter(name for listing in own for name in listing.current), mix(about.cohorts)
        if own and about.high:
            coverage = [
                Comparison(n, having[n] / len(own), share) for n, share in about.coverage.items() if share >= _COMMON
            ]
            by_tier = [Comparison(tier, tiers.get(tier), about.tier_mix.get(tier, 0)) for tier in reversed(TIERS)]
            packs.append(PackDrift(about.label, about.version, len(own), by_tier, coverage))
    return Quality(
        sum(days.values()),
        sum(event.action in RINGS for event in events),
        Counter(answer["answer"] for answer in answers),
        median(answer["waited"] for answer in answers) / 60 if answers else None,
        mix(),
        packs,
    )
