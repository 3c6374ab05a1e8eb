"""When to interrupt a clinician. An alert is an episode, not a score. The service and `evaluate` share this policy."""

from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from models.assessment import Assessment, Tier
from models.chart.measures import HOUR

Answer = Literal["accepted", "already-treated", "not-infection", "comfort-care", "remind-later", "other"]
Event = Literal["opened", "opened quietly", "worsened", "reminded", "treated", "recovered"]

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
    """The chart was neither partial nor had a gap."""
    concerns: frozenset[str] = frozenset()
    """Red flags, vasoactive drugs and failing organs."""
    lactate: float | None = None
    treated_at: int | None = None
    """When the later of a blood culture and the start of an antibiotic took place."""

    @classmethod
    def of(cls, assessment: Assessment) -> "Signal":
        lactate, treated = assessment.latest.get("lactate"), assessment.treated_at
        return cls(
            int(assessment.at.timestamp()),
            assessment.tier,
            not (assessment.gaps or assessment.not_offered),
            frozenset(assessment.concerns),
            lactate.value if lactate and not lactate.stale else None,
            int(treated.timestamp()) if treated else None,
        )


class State(msgspec.Struct, frozen=True, omit_defaults=True):
    at: int = 0
    opened_at: int | None = None
    ringing: bool = False
    """Open and unanswered."""
    rings: int = 0
    paged: int = 0
    """The last ring for which a page was queued."""
    rang_at: int = 0
    quiet_until: int = 0
    calm_since: int | None = None
    concerns: frozenset[str] = frozenset()
    lactate: float | None = None
    """With `concerns`, what the team has been told or already knew."""
    treated_at: int | None = None


def step(state: State, signal: Signal) -> tuple[State, Event | None]:
    if signal.at < state.at:
        return state, None
    if signal.tier == "unknown" and not signal.whole:
        return replace(state, calm_since=None), None  # its time is not kept, or it would outdate a round under way
    seen_throughout = signal.at - state.at <= LONGEST_UNSEEN_HOURS * HOUR
    noted = _note_treatment(
        replace(state, at=signal.at, calm_since=state.calm_since if seen_throughout else None), signal
    )
    after, event = _move(noted, signal)
    return after, event or ("treated" if state.ringing and not after.ringing else None)


def _move(state: State, signal: Signal) -> tuple[State, Event | None]:
    worse = bool(signal.concerns - state.concerns) or _lactate_rose(state.lactate, signal.lactate)
    quiet = signal.at < state.quiet_until

    if state.opened_at is None:
        if signal.tier != "high":
            return state if quiet else replace(state, concerns=signal.concerns, lactate=signal.lactate), None
        opened = replace(state, opened_at=signal.at, calm_since=None)
        return (opened, "opened quietly") if quiet and not worse else (_ring(opened, signal), "opened")
    if worse and signal.tier in ("high", "intermediate"):
        return _ring(state, signal), "worsened"
    if signal.lactate is not None and signal.lactate < (state.lactate or 0):
        state = replace(state, lactate=signal.lactate)  # a rise counts from the lowest since
    if signal.tier == "high":
        return (replace(state, calm_since=None), None) if quiet or state.ringing else (_ring(state, signal), "reminded")
    if signal.tier == "unknown":
        return replace(state, calm_since=None), None
    if not signal.whole:
        return state, None
    calm_since = state.calm_since or signal.at
    if signal.at - calm_since >= RECOVERY_HOURS * HOUR:
        return replace(state, opened_at=None, ringing=False, calm_since=None, concerns=signal.concerns), "recovered"
    return replace(state, calm_since=calm_since), None


def ended(state: State, at: int) -> State:
    """On leaving the watch. An answer still holds if the patient is back within its quiet period."""
    return replace(state, at=at, opened_at=None, ringing=False, calm_since=None)


def answered(state: State, answer: Answer, at: int) -> State:
    return replace(state, ringing=False, quiet_until=at + int(QUIET_HOURS[answer] * HOUR))


def _ring(state: State, signal: Signal) -> State:
    told = state.concerns | signal.concerns
    lactate = state.lactate if signal.lactate is None else signal.lactate
    return replace(
        state,
        ringing=True,
        rings=state.rings + 1,
        rang_at=signal.at,
        quiet_until=0,
        calm_since=None,
        concerns=told,
        lactate=lactate,
    )


def _lactate_rose(before: float | None, now: float | None) -> bool:
    return (
        now is not None and now > LACTATE_LIMIT and now >= (LACTATE_LIMIT if before is None else before) + LACTATE_RISE
    )


def _note_treatment(state: State, signal: Signal) -> State:
    """Cultures with antibiotics show that the team has acted. Whatever is new since we last looked still rings."""
    if signal.treated_at is None or signal.treated_at <= (state.treated_at or 0):
        return state
    until = signal.treated_at + TREATMENT_QUIET_HOURS * HOUR
    state = replace(state, treated_at=signal.treated_at, quiet_until=max(state.quiet_until, until))
    if signal.at - signal.treated_at > JUST_TREATED_HOURS * HOUR:
        return state  # too long ago to be an answer to the alert that is ringing
    return replace(state, ringing=False)
