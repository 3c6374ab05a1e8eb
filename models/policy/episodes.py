"""When to interrupt a clinician. An alert is an episode, not a score. The service and `evaluate` share this policy.

Every function here is pure: it takes a patient's `Alert` and gives the next one.
"""

from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from models.assessment import Assessment, Tier
from models.chart.measures import HOUR

Answer = Literal["accepted", "already-treated", "not-infection", "comfort-care", "remind-later", "other"]
Change = Literal["opened", "opened quietly", "worsened", "reminded", "treated", "recovered"]
Ending = Literal["recovered", "left", "lapsed", "merged"]

# These times and limits are this product's own, and have not been validated.
QUIET_HOURS: dict[Answer, float] = {
    "accepted": 24,
    "already-treated": 48,
    "not-infection": 24,
    "comfort-care": 168,
    "remind-later": 1,
    "other": 4,
}
TREATMENT_QUIET_HOURS = 24
JUST_TREATED_HOURS = 3
RECOVERY_HOURS = 12
LONGEST_UNSEEN_HOURS = 4
"""A longer silence between two assessments says nothing of the time between them."""
LACTATE_LIMIT, LACTATE_RISE = 2.0, 1.0


class Signal(NamedTuple):
    """What the policy needs of one assessment."""

    at: int
    tier: Tier
    whole: bool = True
    """The chart had no gap."""
    concerns: frozenset[str] = frozenset()
    """Red flags, vasoactive drugs and failing organs."""
    lactate: float | None = None
    treated_at: int | None = None
    """When the later of a blood culture and the start of an antibiotic took place."""
    stay: str = ""

    @classmethod
    def of(cls, assessment: Assessment) -> "Signal":
        lactate, treated_at = assessment.latest.get("lactate"), assessment.treated_at
        return cls(
            at=int(assessment.at.timestamp()),
            tier=assessment.tier,
            whole=not assessment.gaps,
            concerns=frozenset(assessment.concerns),
            lactate=lactate.value if lactate and not lactate.stale else None,
            treated_at=int(treated_at.timestamp()) if treated_at else None,
            stay=assessment.stay,
        )


class Episode(msgspec.Struct, frozen=True):
    id: str
    stay: str
    """Empty where the record shows none."""
    opened_at: int
    rings: int = 0
    rang_at: int | None = None
    ringing: bool = False
    """The last ring is unanswered."""
    paged: int = 0
    """The last ring that needs no page any more."""
    calm_since: int | None = None
    closed_at: int | None = None
    ending: Ending | None = None


class Briefing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the team has been told, or already knew, and the quiet that it has earned. This outlasts an episode."""

    at: int = 0
    quiet_until: int = 0
    quiet_given_at: int = 0
    concerns: frozenset[str] = frozenset()
    lactate: float | None = None
    treated_at: int | None = None


class Alert(NamedTuple):
    briefing: Briefing = Briefing()
    episode: Episode | None = None
    """The one that is open, or that has just closed."""

    @property
    def open_episode(self) -> Episode | None:
        return self.episode if self.episode and self.episode.closed_at is None else None

    @property
    def ringing_episode(self) -> Episode | None:
        return self.episode if self.episode and self.episode.ringing else None


def step(alert: Alert, signal: Signal, new_id: str) -> tuple[Alert, Change | None]:
    """`new_id` is for an episode that this signal opens."""
    briefing, episode = alert.briefing, alert.open_episode
    if signal.at < max(briefing.at, briefing.quiet_given_at):
        briefing, episode = _with_the_clock_put_back(briefing, episode, signal.at)
    if signal.at - briefing.at > LONGEST_UNSEEN_HOURS * HOUR:
        if episode:
            episode = replace(episode, calm_since=None)
        elif signal.at >= briefing.quiet_until:  # what was said in an earlier illness must not make it old news now
            briefing = replace(briefing, concerns=frozenset(), lactate=None)
    if episode and signal.stay and not episode.stay:
        episode = replace(episode, stay=signal.stay)
    briefing, just_treated = _note_treatment(replace(briefing, at=signal.at), signal)

    if episode is None:
        return _open_if_high(briefing, signal, new_id)
    if just_treated and episode.ringing:
        after, change = _follow(briefing, replace(episode, ringing=False), signal)
        return after, change or "treated"
    return _follow(briefing, episode, signal)


def answered(alert: Alert, answer: Answer, at: int) -> Alert:
    briefing = replace(alert.briefing, quiet_until=at + int(QUIET_HOURS[answer] * HOUR), quiet_given_at=at)
    return Alert(briefing, alert.episode and replace(alert.episode, ringing=False))


def closed(alert: Alert, ending: Ending, at: int) -> Alert:
    """An answer still holds if the patient is back within its quiet period."""
    episode = alert.open_episode
    return Alert(
        alert.briefing, episode and replace(episode, ringing=False, calm_since=None, closed_at=at, ending=ending)
    )


def _open_if_high(briefing: Briefing, signal: Signal, new_id: str) -> tuple[Alert, Change | None]:
    quiet = signal.at < briefing.quiet_until
    if signal.tier != "high":
        if signal.whole and not quiet:
            briefing = replace(briefing, concerns=signal.concerns, lactate=signal.lactate)
        return Alert(briefing), None
    episode = Episode(new_id, signal.stay, opened_at=signal.at)
    if quiet and not _is_worse(briefing, signal):
        return Alert(briefing, episode), "opened quietly"
    return _ring(briefing, episode, signal), "opened"


def _follow(briefing: Briefing, episode: Episode, signal: Signal) -> tuple[Alert, Change | None]:
    if signal.tier in ("high", "intermediate") and _is_worse(briefing, signal):
        return _ring(briefing, episode, signal), "worsened"
    if signal.lactate is not None and briefing.lactate is not None and signal.lactate < briefing.lactate:
        briefing = replace(briefing, lactate=signal.lactate)  # a rise counts from the lowest since
    if signal.tier == "high" and not episode.ringing and signal.at >= briefing.quiet_until:
        return _ring(briefing, episode, signal), "reminded"
    if signal.tier in ("high", "unknown"):
        return Alert(briefing, replace(episode, calm_since=None)), None
    if not signal.whole:
        return Alert(briefing, episode), None
    calm_since = episode.calm_since or signal.at
    if signal.at - calm_since >= RECOVERY_HOURS * HOUR:
        return closed(Alert(replace(briefing, concerns=signal.concerns), episode), "recovered", signal.at), "recovered"
    return Alert(briefing, replace(episode, calm_since=calm_since)), None


def _ring(briefing: Briefing, episode: Episode, signal: Signal) -> Alert:
    lactate = briefing.lactate if signal.lactate is None else signal.lactate
    return Alert(
        replace(briefing, quiet_until=0, concerns=briefing.concerns | signal.concerns, lactate=lactate),
        replace(episode, ringing=True, rings=episode.rings + 1, rang_at=signal.at, calm_since=None),
    )


def _is_worse(briefing: Briefing, signal: Signal) -> bool:
    if signal.concerns - briefing.concerns:
        return True
    if signal.lactate is None or signal.lactate <= LACTATE_LIMIT:
        return False
    before = LACTATE_LIMIT if briefing.lactate is None else briefing.lactate
    return signal.lactate >= before + LACTATE_RISE


def _note_treatment(briefing: Briefing, signal: Signal) -> tuple[Briefing, bool]:
    """Cultures with antibiotics show that the team has acted. Also says whether that is recent enough for an answer."""
    if signal.treated_at is None or signal.treated_at <= (briefing.treated_at or 0):
        return briefing, False
    quiet_until = max(briefing.quiet_until, signal.treated_at + TREATMENT_QUIET_HOURS * HOUR)
    recent = signal.at - signal.treated_at <= JUST_TREATED_HOURS * HOUR
    return replace(briefing, treated_at=signal.treated_at, quiet_until=quiet_until), recent


def _with_the_clock_put_back(briefing: Briefing, episode: Episode | None, now: int) -> tuple[Briefing, Episode | None]:
    """Quiet that was reckoned on a clock that ran ahead must not last longer for it."""
    if briefing.quiet_given_at > now:
        briefing = replace(
            briefing, quiet_until=briefing.quiet_until - (briefing.quiet_given_at - now), quiet_given_at=now
        )
    if episode is None:
        return briefing, None
    return briefing, replace(
        episode,
        opened_at=min(episode.opened_at, now),
        rang_at=episode.rang_at and min(episode.rang_at, now),
        calm_since=episode.calm_since and min(episode.calm_since, now),
    )
