"""The policy alone. A course is written an hour a letter: High, Intermediate, Low, Unknown, or p for I with a gap."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.chart.measures import HOUR
from models.policy.episodes import QUIET_HOURS, RECOVERY_HOURS, Alert, Signal, answered, closed, step

TIER = {"H": "high", "I": "intermediate", "L": "low", "U": "unknown", "p": "intermediate"}
CALM = "L" * (RECOVERY_HOURS + 1)


def events(course, answer="accepted", **from_hour):
    """Each ring is answered at once. `from_hour` gives, for a field of the signal, its value from each hour on."""
    state, found = Alert(), {}
    for hour, letter in enumerate(course):
        fields = {
            name: values[max(h for h in values if h <= hour)]
            for name, values in from_hour.items()
            if min(values) <= hour
        }
        state, event = step(state, Signal((1000 + hour) * HOUR, TIER[letter], letter != "p", **fields), f"e{hour}")
        found |= {hour: event} if event else {}
        if state.ringing_episode and answer:
            state = answered(state, answer, state.briefing.at)
    return found


def test_an_alert_does_not_flap_and_closes_on_lasting_recovery():
    assert events("LHLHIHLH" + CALM, None) == {1: "opened", 8 + RECOVERY_HOURS: "recovered"}


@pytest.mark.parametrize("letters", ["U", "p", "LLLU"])
def test_no_unknown_or_incomplete_chart_closes_it(letters):
    assert events("H" + letters * 100) == {0: "opened"}


def test_a_silence_is_no_recovery():
    state, _ = step(step(Alert(), Signal(HOUR, "high"), "a")[0], Signal(2 * HOUR, "low"), "b")
    assert step(state, Signal(99 * HOUR, "low"), "c")[1] is None


@pytest.mark.parametrize("answer", QUIET_HOURS)
def test_every_quiet_period_ends(answer):
    hours = int(QUIET_HOURS[answer])
    assert events("H" * (hours + 1), answer) == {0: "opened", hours: "reminded"}


def test_worsening_breaks_through_once():
    shock, more = frozenset({"shock"}), frozenset({"shock", "norepinephrine"})
    assert events("H" * 9, "comfort-care", concerns={0: shock, 2: frozenset(), 4: shock, 6: more}) == {
        0: "opened",
        6: "worsened",
    }
    assert events("H" * 9, lactate={0: 3.0, 2: 3.6, 4: 1.5, 6: 2.6}) == {0: "opened", 6: "worsened"}


def test_a_relapse_within_the_quiet_period_rings_only_if_something_is_new():
    relapse = 2 + RECOVERY_HOURS
    assert events(f"H{CALM}H", "already-treated")[relapse] == "opened quietly"
    assert events(f"H{CALM}H", "already-treated", concerns={relapse: frozenset({"shock"})})[relapse] == "opened"


def test_cultures_with_antibiotics_give_a_quiet_period():
    assert events("H" * 30, None, treated_at={3: 1003 * HOUR}) == {0: "opened", 3: "treated", 27: "reminded"}


def test_shock_that_comes_after_treatment_began_still_rings():
    assert events("LLH", treated_at={2: 1001 * HOUR}, concerns={2: frozenset({"shock"})}) == {2: "opened"}
    assert events("LLH", treated_at={2: 1001 * HOUR}, concerns={0: frozenset({"failing kidneys"})}) == {
        2: "opened quietly"
    }
    for course in ("LLLLLLH", "H"):
        shock = {len(course) - 1: frozenset({"shock"})}
        treated = {0: (1000 if len(course) > 1 else 994) * HOUR}
        assert list(events(course, treated_at=treated, concerns=shock).values()) == ["opened"]


@given(st.text("HILUp", max_size=80), st.sampled_from([None, *QUIET_HOURS]))
def test_episodes_never_overlap_and_every_high_hour_lies_in_one(course, answer):
    found, is_open = events(course, answer), False
    for hour, letter in enumerate(course):
        event = found.get(hour, "")
        assert not event or event.startswith("opened") != is_open
        is_open = (is_open or event.startswith("opened")) and event != "recovered"
        assert is_open or letter != "H"


def test_an_episode_has_the_id_and_the_stay_that_it_opened_with():
    alert, _ = step(Alert(), Signal(HOUR, "high", stay="Encounter/1"), "first")
    alert, _ = step(alert, Signal(2 * HOUR, "high", stay="Encounter/2"), "second")
    assert (alert.episode.id, alert.episode.stay, alert.episode.rings) == ("first", "Encounter/1", 1)


def test_quiet_given_on_a_clock_that_ran_ahead_is_no_longer_for_it():
    year = 8760 * HOUR
    alert = answered(step(Alert(), Signal(year + HOUR, "high"), "a")[0], "remind-later", year + HOUR)
    alert, change = step(alert, Signal(HOUR, "high"), "b")
    assert (change, alert.episode.opened_at) == (None, HOUR)
    assert step(alert, Signal(2 * HOUR, "high"), "c")[1] == "reminded"


def test_shock_in_an_earlier_stay_does_not_keep_a_new_one_from_ringing():
    shock, month = frozenset({"shock"}), 720 * HOUR
    alert = closed(step(Alert(), Signal(HOUR, "high", concerns=shock), "a")[0], "left", 2 * HOUR)
    alert = answered(step(alert, Signal(month, "high"), "b")[0], "accepted", month)
    assert step(alert, Signal(month + HOUR, "high", concerns=shock), "c")[1] == "worsened"
