"""A released pack gives a chart what it gave when it was released. `pins.py` recorded the answers."""

import json
from pathlib import Path

import numpy as np
import pins
import pytest

RELEASES = sorted((Path(__file__).parent / "released").iterdir())
PACKS = [(release, path.parent.name) for release in RELEASES for path in sorted(release.rglob("manifest.json"))]

for_each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
for_each_pack = pytest.mark.parametrize(("release", "name"), PACKS, ids=lambda value: Path(value).name)


def recorded(release, file):
    return json.loads((release / file).read_text())


@for_each_pack
def test_a_pack_and_its_members_give_the_probabilities_that_they_gave(release, name):
    # An assessment holds six digits, and the last may differ between processors.
    expected = {
        where: [tier, *(pytest.approx(probability, rel=2e-5) for probability in probabilities)]
        for where, (tier, *probabilities) in recorded(release, "probabilities.json")[name].items()
    }
    assert pins.pack_results(release, pins.packs(release)[name]) == expected


@for_each_pack
def test_each_column_means_what_it_meant(release, name):
    expected = {
        column: pytest.approx(checksums, rel=1e-8, abs=1e-8)
        for column, checksums in recorded(release, "inputs.json")[name].items()
    }
    assert pins.input_checksums(release, pins.packs(release)[name]) == expected


@for_each_pack
def test_the_made_up_patients_vary_in_every_column(release, name):
    columns = pins.inputs(release, pins.packs(release)[name])
    assert [column for column, values in columns.items() if len(set(values[~np.isnan(values)])) < 2] == []


@for_each_release
def test_the_made_up_patients_keep_their_tiers(release):
    assert pins.patient_tiers(release) == recorded(release, "tiers.json")["made-up"]


@for_each_release
@pytest.mark.parametrize("source", pins.SAMPLE_SIZES)
def test_real_stays_keep_their_hourly_tiers(release, source, data):
    expected = recorded(release, "tiers.json")[source]
    assert pins.hourly_tiers(release, data / source, expected) == expected
