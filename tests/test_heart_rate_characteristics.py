"""Heart-rate characteristics from RR intervals, against independent implementations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nursery import WELL_BABY, beats, born, rhythm
from ward import assessed, bundle, charted, model, observation, reasons

from models.features.heart_rate_characteristics import characteristics, sample_entropy

DAY = 24


def test_sample_entropy_agrees_with_antropy_on_preterm_infants(data):
    import antropy  # slow to import

    for path in (data / "preterm-rr").iterdir():
        intervals = pd.read_csv(path).rr_ms.to_numpy(copy=True)
        for start, count in ((0, 4096), (50_000, 4096), (9000, 3001)):
            window = intervals[start : start + count]
            assert sample_entropy(window) == pytest.approx(antropy.sample_entropy(window, order=3), rel=1e-9)


@given(st.lists(st.integers(0, 3), min_size=30, max_size=300))
def test_sample_entropy_agrees_with_counting_every_pair(values):
    series = np.array(values, float)
    close = np.abs(series[:, None] - series) < 0.2 * series.std()
    pairs = [
        np.triu(np.all([close[k : k - 3 or None, k : k - 3 or None] for k in range(m)], axis=0), 1).sum()
        for m in (3, 4)
    ]
    assert sample_entropy(series) == pytest.approx(
        0 if not series.std() else np.log(pairs[0] / pairs[1]) if pairs[1] else np.inf
    )


def test_artefacts_are_dropped_and_decelerations_kept():
    clean = np.array(rhythm(np.random.default_rng(0), septic=True, count=4096), float)
    found, deviation = characteristics(clean), clean - np.median(clean)
    assert (found.rr_r1, found.rr_r2) == pytest.approx(
        [(deviation[side] ** 2).sum() / 4096 for side in (deviation < 0, deviation > 0)]
    )
    assert found.rr_r2 > 3 * found.rr_r1
    clean[::100] *= 2
    assert characteristics(clean) == pytest.approx(found, rel=0.05)
    clean[::5] = 0
    assert characteristics(clean) is None


def test_characteristics_come_from_rr_intervals_alone_and_are_summed_up_over_12_hours(site):
    random, infant = np.random.default_rng(0), [*born(10 * DAY, 28), *charted(WELL_BABY)]
    assert (
        model(
            assessed([*infant, *(observation("heart_rate", 150 + n % 9, hours=n / 600) for n in range(1200))]), "rr_sd"
        )
        is None
    )
    windows = [400 + random.normal(0, sd, 4096).round() for sd in (6, 10, 20)]
    record = [*infant, beats([*windows[0], "E", *windows[1]], 2), beats(windows[2], 14), beats([400] * 50)]
    assert model(assessed(record), "rr_sd")["value"] == pytest.approx(8, rel=0.03)
    assert reasons(assessed(record)) == ["fewer than 1000 RR intervals"]
    assert "SD 8 ms, sample entropy" in site().card(prefetch={"all": bundle(record), "labs": None})["detail"]
