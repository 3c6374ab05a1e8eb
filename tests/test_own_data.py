"""Packs fitted on a site's own patients. The units here are simulated, and only show that a planted signal is found."""

import re
from datetime import datetime

import numpy as np
import pytest
from nursery import WELL_BABY, WELL_TODDLER, beats, born, export, fact, infection, nicu, picu, postnatal_ward, rhythm
from ward import NOW, bundle, chart_of, charted, cli, cohorts, in_card, model, observation, refusal

from fhir_mappings.history.data_sets import DataSet, collect
from fhir_mappings.history.long_tables import read_outcomes
from models.assess import assess
from models.chart.measures import HOUR
from models.errors import InputError
from models.pack import Pack, load_packs
from models.policy.cohorts import with_packs
from models.training.outcomes import labelled, proven_infections
from models.training.recipes import RECIPES


def trained(recipe, resources, folder):
    result = cli("train", recipe, export(resources, folder / "export"), "--out", folder / "pack")
    assert result.returncode == 0, result.stderr
    return Pack.load(folder / "pack"), float(re.search(r"([\d.]+)  AUROC", result.stdout)[1])


def test_a_late_onset_pack_finds_the_planted_signal_and_names_the_right_sub_model(site, tmp_path):
    pack, auroc = trained("neonatal-late-onset", nicu(180), tmp_path)
    assert auroc > 0.9
    assert "holds patients' rows" in (tmp_path / "pack/MODEL_CARD.md").read_text()
    here, random = site(site_packs=with_packs([pack])), np.random.default_rng(1)

    def card(white_count, septic_rhythm):
        record = [
            *born(14 * 24, 28, 1.1),
            *charted(WELL_BABY | {"wbc": white_count}),
            beats(rhythm(random, septic_rhythm)),
        ]
        return here.card(prefetch={"all": bundle(record)})

    assert in_card(card(12, False))["tier"] != "high"
    for found, sub_model in (
        (card(2.5, False), "white count"),
        (card(30, False), "white count"),
        (card(12, True), "RR intervals"),
    ):
        assert found["summary"].startswith("High sepsis risk: late onset")
        assert f"Leading sub-model: {sub_model}" in found["detail"]
        assert "simulated data" in found["detail"]
    with pytest.raises(InputError, match="only the demo"):
        load_packs([tmp_path / "pack"])
    assert "simulated patients" in cli("evaluate", tmp_path / "export", "--pack", tmp_path / "pack").stdout


@pytest.mark.parametrize(("shuffled", "lowest", "highest"), [(False, 0.9, 1), (True, 0.3, 0.7)])
def test_a_unit_with_no_rr_feed_and_shuffled_outcomes(tmp_path, shuffled, lowest, highest):
    assert lowest <= trained("neonatal-late-onset", nicu(240, with_rr=False, shuffled=shuffled), tmp_path)[1] <= highest


def test_the_other_two_recipes_fit_and_serve(site, tmp_path):
    feverish = [
        *born(4 * 8766),
        *charted(WELL_TODDLER | {"crp": 20}, 80),
        *charted(WELL_TODDLER | {"heart_rate": 136, "temperature": 38.5, "crp": 90}),
    ]
    after_long_rupture = [*born(2, 39, 3.2), fact("rupture_hours", 26, "h"), *charted(WELL_BABY | {"heart_rate": 175})]
    for recipe, unit, record in (
        ("paediatric-bloodstream", picu(165), feverish),
        ("newborn-early-onset", postnatal_ward(180), after_long_rupture),
    ):
        (tmp_path / recipe).mkdir()
        pack, auroc = trained(recipe, unit, tmp_path / recipe)
        result = model(
            in_card(site(site_packs=with_packs([pack])).card(prefetch={"all": bundle(record)})), pack.manifest.name
        )
        assert (auroc > 0.9, result["value"] > 0.5) == (True, True)


def test_too_few_events_are_refused(tmp_path):
    assert "too few events: 10 patients" in refusal(
        cli("train", "paediatric-bloodstream", export(picu(30), tmp_path / "a"), "--out", tmp_path / "b")
    )


@pytest.mark.parametrize(
    ("organism", "days", "proven"),
    [
        ("E. coli", 5, True),
        ("E. coli", 3, False),
        ("Staphylococcus epidermidis", 7, False),
        ("Coagulase-negative staph; Candida", 7, True),
        ("Gram negative bacilli", 7, True),
        ("Positive; STAPHYLOCOCCUS, COAGULASE NEGATIVE", 7, False),
        ("Staphylococcus epidermidis and Escherichia coli", 7, True),
        ("No growth", 7, False),
    ],
)
def test_an_episode_is_a_true_pathogen_treated_for_five_days(organism, days, proven):
    assert (
        proven_infections(chart_of(infection("p1", 300, organism, days)), 5) == [NOW.timestamp() - 300 * HOUR] * proven
    )


def test_the_late_onset_window_and_blackout():
    chart = chart_of([*born(600), *(observation("heart_rate", 150, hours=hours) for hours in range(600, 0, -3))])
    onset = int(NOW.timestamp()) - 301 * HOUR
    case = labelled(chart, [onset, onset + 48 * HOUR], RECIPES["neonatal-late-onset"].labelling, "")
    hours = (case.moments - onset) // HOUR
    assert (case.moments[0] - chart.patient.born, set(np.diff(hours))) == (7 * 24 * HOUR, {6})
    assert hours[case.sick == 1].tolist() == [-5, 1, 7, 13]
    assert hours[np.isnan(case.sick)][[0, -1]].tolist() == [19, 163]


TABLE = """patient_id,birth,sex,time,measure,value,unit
A 1,2026-03-01 08:00,F,2026-03-20 10:00,heart_rate,151.5,/min
A 1,2026-03-01 08:00,F,2026-03-20 10:00,8310-5,100.4,°F
A 1,2026-03-01 08:00,F,2026-03-20 11:00,CRP,<5,mg/L
A 1,2026-03-01 08:00,F,2026-03-20 12:00,blood_culture,E. coli,
A 1,2026-03-01 08:00,F,2026-03-20 12:30,gentamicin,5,mg
A 1,2026-03-01 08:00,F,2026-03-20 13:00,heart_rate,180,/min
"""


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace("151.5", "1.515E+02"),
        "Unit export\n\n"
        + re.sub(r"(\d)\.(\d)", r"\1,\2", TABLE.replace(",", ";")).replace("patient_id", "Patient ID"),
        re.sub(r"2026-03-(\d\d)", r"\1.03.2026", TABLE),
        TABLE.replace("2026-03-20", "3/20/2026").replace("2026-03-01", "1 March 2026"),
        re.sub(r" (\d\d):(\d\d)", lambda time: f"T{int(time[1]) + 1:02}:{time[2]}:00+01:00", TABLE),
    ],
    ids=range(6),
)
def test_a_long_table_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    [case] = collect(
        DataSet(RECIPES["paediatric-bloodstream"].labelling._replace(every_hours=1)).stream([tmp_path / "a.csv"])
    )
    [found] = assess([case.chart], datetime.fromisoformat("2026-03-20T12:45Z"), cohorts())
    values = {name: found.latest[name].value for name in ("heart_rate", "temperature", "crp", "antibiotic_start")}
    assert (found.patient, found.cohort, values) == (
        "A 1",
        "neonate",
        {"heart_rate": 151.5, "temperature": 38, "crp": 5, "antibiotic_start": 1},
    )
    assert "blood_culture_growth" not in found.latest  # no bottle has grown within the hour
    assert case.onset == datetime.fromisoformat("2026-03-20T12:00Z").timestamp()


def with_lactates(folder, value, unit, count):
    rows = (f"A 1,2026-03-01 08:00,F,2026-03-20 11:{minute:02},lactate,{value},{unit}\n" for minute in range(count))
    (folder / "a.csv").write_text(TABLE + "".join(rows))
    return DataSet().stream([folder / "a.csv"])


@pytest.mark.parametrize(("value", "unit"), [(2, "furlongs"), (2, ""), (200, "mmol/L")])
def test_a_measure_that_is_mostly_unusable_is_refused(tmp_path, value, unit):
    with pytest.raises(InputError, match="most values of lactate"):
        collect(with_lactates(tmp_path, value, unit, 10))


@pytest.mark.parametrize(("value", "unit", "warnings"), [(2, "furlongs", 1), (200, "mmol/L", 0)])
def test_an_unknown_unit_is_warned_of_and_a_stray_value_is_not(tmp_path, value, unit, warnings):
    heard = []
    collect(with_lactates(tmp_path, value, unit, 2), heard.extend)
    assert len(heard) == warnings


def test_outcomes_from_a_table_replace_the_cultures(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "onsets.csv").write_text("patient_id,onset\nA 1,2026-03-20 18:30\n")
    [case] = DataSet(outcomes=tmp_path / "onsets.csv").stream([tmp_path / "a.csv"])
    assert case.sick.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("onset", "cause"),
    [
        ("03/04/2026 10:00 +01:00", "day or month first"),
        ("2026-04-03 10:00", "no time zone"),
        ("46115.4", "four-digit year"),
        ("soon 2026", "not a time"),
    ],
)
def test_an_unclear_time_is_refused(tmp_path, onset, cause):
    (tmp_path / "onsets.csv").write_text(f"patient_id,onset\na,{onset}\n")
    with pytest.raises(InputError, match=cause):
        read_outcomes(tmp_path / "onsets.csv", None)
