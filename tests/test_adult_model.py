"""The shipped committee sees no future, no clock and no charting rate."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ward import NOW, SHOCK, WELL, cohorts

from cds_service.demo.simulation import Plan, simulate
from fhir_mappings.history import physionet
from models.assess import assess
from models.chart.chart import Chart, Patient, Spell
from models.chart.measures import HOUR, INDEX
from models.chart.readings import readings_at
from models.chart.snapshot import Snapshot
from models.features.adult import ADULT
from models.features.windows import hourly, mean_and_sd, previous
from models.pack import SHIPPED, load_packs
from models.training import feeds
from models.training.replay import replay

MEASURES = ["heart_rate", "temperature", "systolic_bp", "diastolic_bp", "fio2", "wbc", "lactate", "pao2", "platelets"]
USUAL = np.array([90, 37, 120, 60, 50, 10, 2, 90, 150])
EVENTS = st.lists(
    st.tuples(st.integers(0, 8), st.integers(0, 400), st.integers(0, 12), st.floats(0.95, 1.1)), max_size=60
)
START = 1_700_000_000


def irregular(events, known_by=np.inf):
    """From (measure, quarter-hour taken, quarter-hours until issued, size)."""
    which, taken, delay, size = np.array(events, float).reshape(-1, 4).T
    readings = readings_at(
        [INDEX[MEASURES[int(i)]] for i in which], START + 900 * taken, USUAL[which.astype(int)] * size
    )
    readings["known"] += (900 * delay).astype(int)
    return Chart(
        Patient("p", 0), readings[readings["known"] <= known_by], [Spell(START, START, ward_kind="icu")]
    ).checked()


@given(EVENTS, st.integers(0, 420))
def test_cutting_a_chart_changes_nothing_before_the_cut(events, cut):
    moments = START + 900 * np.arange(cut % 7, cut + 1, 7)
    whole = ADULT.compute(Snapshot([irregular(events)], [np.r_[moments, moments[-1] + HOUR]]))[:, :-1]
    np.testing.assert_array_equal(ADULT.compute(Snapshot([irregular(events, moments[-1])], [moments])), whole)


@given(EVENTS, EVENTS, st.integers(0, 420))
def test_windows_agree_with_plain_loops_whatever_else_is_in_the_snapshot(events, others, quarter):
    chart, at = irregular(events), START + 900 * quarter
    snapshot = Snapshot([irregular(others), chart], [np.array([at - HOUR, at + HOUR]), np.array([at])])
    grid = hourly(snapshot, MEASURES, 48)
    mean, sd = mean_and_sd(grid, [(0, 24)])
    for place, measure in enumerate(MEASURES):
        seen = [
            r
            for r in chart.readings
            if r["measure"] == INDEX[measure] and r["known"] <= at and at - r["time"] < 48 * HOUR
        ]
        by_hour = {(at - r["time"]) // HOUR: r["value"] for r in seen}
        day = [value for hour, value in by_hour.items() if hour < 24]
        earlier = [r["value"] for r in seen if r["time"] <= seen[-1]["time"] - HOUR]
        np.testing.assert_array_equal(grid[:, place, 2], [by_hour.get(hour, np.nan) for hour in range(48)])
        np.testing.assert_allclose(
            [mean[0, place, 2], sd[0, place, 2]], [np.mean(day), np.std(day)] if day else np.nan, atol=1e-9
        )
        np.testing.assert_array_equal(previous(snapshot, MEASURES, 48)[place, 2], earlier[-1] if earlier else np.nan)


def risk(chart):
    return assess([chart], NOW, cohorts())[0].probability


@pytest.mark.parametrize("worsens_in", [None, -8])
def test_the_same_last_48_hours_give_the_same_risk_on_day_3_and_day_30(worsens_in):
    now = int(NOW.timestamp())
    month = simulate(Plan("p", 60.5, 30 * 24, worsens_in), now, 0)
    began = now - 60 * HOUR
    three_days = replace(
        month,
        readings=month.readings[month.readings["time"] > now - 48 * HOUR],
        spells=[Spell(began - 3 * HOUR, began, ward_kind="medical_icu")],
    )
    assert risk(month) == risk(three_days)


@pytest.mark.parametrize("ill", [0, 1])
def test_vitals_charted_every_minute_give_the_risk_that_hourly_ones_give(ill):
    def chart(minutes, seed):
        random, ago_hours = np.random.default_rng(seed), np.arange(0, 30, minutes / 60)
        course = ill * np.clip(1 - ago_hours / 10, 0, 1)
        parts = [
            readings_at(
                INDEX[m],
                NOW.timestamp() - (ago_hours * HOUR).round(),
                WELL[m] + (SHOCK[m] - WELL[m]) * course + random.normal(0, noise, len(course)),
            )
            for m, noise in zip(WELL, (3, 1, 0.1, 5, 3, 0.7), strict=True)
        ]
        return Chart(Patient("p", 0), np.concatenate(parts)).checked()

    by_minute, by_hour = (np.mean([risk(chart(minutes, seed)) for seed in range(12)]) for minutes in (1, 60))
    assert by_minute == pytest.approx(by_hour, rel=0.12)


def test_risks_stay_calibrated_on_a_plainer_feed(data):
    cases = [
        case
        for path in (data / "physionet2019").glob("*.parquet")
        for case in islice(physionet.read_parquet(path), 500)
    ]

    def mean_risk(change):
        table = replay(map(change, cases), cohorts(), "committee")
        return table.probability[table.fair].mean()

    as_charted = mean_risk(lambda case: case)
    for change in (lambda case: feeds.with_vitals_every(case, 4), feeds.without_encounter, feeds.without_ward):
        assert mean_risk(change) == pytest.approx(as_charted, rel=0.2)


def test_the_shipped_packs_are_small_and_hold_no_patients_row():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 10 * 2**20
    pooled = 0
    for pack in load_packs():
        for member in pack.committee.estimators_:
            for estimator in getattr(member, "estimators_", [member]):
                assert type(estimator).__name__ not in ("NeighbourRisk", "KernelDensityRisk")
                pooled += hasattr(estimator, "fewest_patients_")
                assert getattr(estimator, "fewest_patients_", 10) >= 10
    assert pooled > 10
