"""Early-onset sepsis: the Kaiser calculator, the mother's record and the Mbarara rule."""

import csv
import json

import msgspec
import pandas as pd
import pytest
from nursery import WELL_BABY, born, fact
from ward import (
    NOW,
    SNOMED,
    ago,
    assessed,
    bundle,
    chart_of,
    charted,
    coded,
    cohorts,
    drug,
    encounter,
    in_card,
    latest,
    model,
    observation,
    patient,
    ventilated,
)

from cds_service.site_models import site_cohorts
from fhir_mappings.files import Archive
from fhir_mappings.vocabulary import Vocabulary
from models.assess import assess
from models.assessment import Assessment
from models.criteria.kaiser import Kaiser
from models.policy.cohorts import with_packs

DAY = 24


def test_kaiser_matches_the_recorded_calculator_outputs(data):
    for case in csv.DictReader((data / "kaiser-eos/calculator-outputs.csv").open()):
        record = [
            *born(3, int(case["ga_weeks"]) + int(case["ga_days"]) / 7),
            fact("maternal_temperature", float(case["temp_f"]), "[degF]"),
            fact("rupture_hours", float(case["rom_hours"]), "h"),
            *([] if case["gbs"] == "Unknown" else [observation("72607-5", valueString=case["gbs"])]),
            fact(
                "gbs_antibiotic_hours" if "gbs" in case["antibiotics"] else "broad_antibiotic_hours",
                float(case["antibiotics"][-1].replace("e", "0")),
                "h",
            ),
        ]
        site_models = with_packs([], Kaiser(int(case["model"]), float(case["incidence"])))
        for grade, examination in enumerate(("well", "equivocal", "ill")):
            [found] = assess([chart_of([*record, fact("newborn_examination", grade)])], NOW, site_models)
            assert found.model("kaiser_eos").value == pytest.approx(float(case[examination]), abs=0.0056), case


LABOUR = [
    fact("maternal_temperature", 38.3, "Cel", 9),
    fact("rupture_hours", 20, "h", 9),
    fact("maternal_gbs", False),
    fact("maternal_antibiotic", False),
]


@pytest.mark.parametrize(
    ("more", "ratio"),
    [
        ([], 0.36),
        (charted({"heart_rate": 170}, 0.1), 0.36),
        ([*charted({"heart_rate": 170}, 0.1), *charted({"heart_rate": 165}, 4.2)], 3.65),
        ([o for hours in (0.1, 2.2) for o in charted({"heart_rate": 170, "respiratory_rate": 66}, hours)], 3.65),
        ([ventilated(3, code="47545007")], 14.5),
        ([observation("9274-2", 4, "{score}", 9)], 14.5),
    ],
)
def test_the_kaiser_examination_is_read_from_the_chart(more, ratio):
    def odds(record):
        risk = model(assessed([*born(9, 39), *LABOUR, *charted(WELL_BABY), *record]), "kaiser_eos")["value"]
        return risk / (1000 - risk)

    assert odds(more) / odds([]) == pytest.approx(ratio / 0.36, rel=1e-4)


def test_the_sites_incidence_scales_the_risk(site):
    def risk(**options):
        here = site(**options)
        [found] = assess([chart_of([*born(9, 39), *LABOUR])], NOW, site_cohorts(here.settings, []))
        return found.model("kaiser_eos").value

    assert risk(kaiser_edition=2017, early_onset_incidence=0.6) / risk(
        kaiser_edition=2017, early_onset_incidence=0.3
    ) == pytest.approx(2, rel=0.01)


def test_a_card_asks_for_what_could_change_the_advice(site):
    def missing(*record):
        return assessed([*record]).get("missing", [])

    assert missing(*born(9), *charted(WELL_BABY)) == ["gestation"]
    assert "maternal_temperature" in missing(*born(9, 39), *charted(WELL_BABY))
    assert missing(*born(9, 39), *LABOUR, *charted(WELL_BABY)) == []
    two_signs = charted(WELL_BABY | {"heart_rate": 190, "temperature": 35.5, "wbc": 9})
    assert {"crp", "platelets"} <= set(missing(*born(9 * DAY), *two_signs)) - {"wbc"}
    assert "CRP" in site().card(prefetch={"all": bundle([*born(9 * DAY), *two_signs])})["detail"]


def mothers_record(by_encounter):
    hers = [
        patient(
            "mum",
            gender="female",
            link=[] if by_encounter else [{"type": "seealso", "other": {"reference": "RelatedPerson/r1"}}],
        ),
        encounter("mum", id="labour"),
        *(
            observation("temperature", celsius, hours=hours, of="mum")
            for celsius, hours in ((40, 60), (38.9, 11), (37.5, 9.5), (39.5, 2))
        ),
        observation("heart_rate", 60, hours=0.1, of="mum"),
        observation("11884-4", 38, "wk", 9 + 7 * DAY, "mum"),
        observation("72607-5", hours=20 * DAY, of="mum", valueCodeableConcept=coded("10828004", SNOMED)),
        observation("", hours=9, of="mum", code=coded("289251005", SNOMED), valueDateTime=ago(27)),
        drug("ampicillin", 14, of="mum"),
        drug("gentamicin", 12, of="mum"),
    ]
    role = {
        "resourceType": "RelatedPerson",
        "id": "r1",
        "patient": {"reference": "Patient/p1"},
        "relationship": [coded("NMTH", "http://terminology.hl7.org/CodeSystem/v3-RoleCode")],
    }
    return [
        *born(9),
        encounter(hours=9, partOf={"reference": "Encounter/labour"} if by_encounter else None),
        *([] if by_encounter else [role]),
        *hers,
        *charted(WELL_BABY),
    ]


FROM_THE_MOTHER = {
    "maternal_temperature": 38.9,
    "rupture_hours": 18,
    "maternal_gbs": 1,
    "gbs_antibiotic_hours": 5,
    "broad_antibiotic_hours": 3,
    "heart_rate": 138,
    "temperature": 36.9,
}


@pytest.mark.parametrize("by_encounter", [False, True])
def test_maternal_facts_come_from_the_linked_mother_and_nothing_else_of_hers_does(by_encounter, site, server, tmp_path):
    record = mothers_record(by_encounter)
    server.put(record)
    (tmp_path / "a.json").write_text(json.dumps(bundle(record)))
    in_files = next(chart for chart in Archive([tmp_path / "a.json"]).charts(Vocabulary()) if chart.patient.id == "p1")
    here = site(fhir_url=server.url)
    here.poll()
    hooked = msgspec.convert(in_card(here.card()), Assessment)
    for found in (assess([in_files], NOW, cohorts())[0], hooked, here.poll()["p1"]):
        assert FROM_THE_MOTHER.items() <= {name: value.value for name, value in found.latest.items()}.items()
        assert "antibiotic" not in found.latest
        assert found.model("kaiser_eos").lacking == []


def test_a_preterm_infant_keeps_the_gestation_on_the_mothers_record(site, server):
    server.put(
        [
            *born(40 * DAY),
            encounter(hours=40 * DAY, partOf={"reference": "Encounter/labour"}),
            patient("mum"),
            encounter("mum", id="labour", status="finished"),
            observation("11884-4", 27, "wk", 40 * DAY + 2, "mum"),
        ]
    )
    here = site(fhir_url=server.url)
    assert [here.poll()["p1"].cohort for _ in range(2)] == ["neonate"] * 2


def test_the_mbarara_rule_gives_the_studys_labels(data):
    study, agreed = pd.read_csv(data / "mbarara/neonates.csv"), 0
    flags = {
        "fever_during_labour": "maternal_fever",
        "maternal_febrile": "fever_in_pregnancy",
        "foul_smelling_liquor": "foul_liquor",
        "antibiotic_given": "maternal_antibiotic",
    }
    flags |= {name: name for name in ("respiratory_distress", "apnoea", "lethargy", "poor_feeding")}
    amounts = {
        "duration_of_ROM": ("rupture_hours", "h"),
        "duration_of_labour": ("labour_hours", "h"),
        "heart_rate": ("heart_rate", "/min"),
        "temperature": ("temperature", "Cel"),
    }
    amounts |= {
        "wbc": ("wbc", "10*9/L"),
        "neu_count": ("neutrophils", "10*9/L"),
        "platelet_count": ("platelets", "10*9/L"),
    }
    for row in study.to_dict("records"):
        record = [fact(name, row[column] == "Yes") for column, name in flags.items() if pd.notna(row[column])]
        record += [fact(name, row[column], unit) for column, (name, unit) in amounts.items() if pd.notna(row[column])]
        record += [observation("crp", row["crp_count"])] if pd.notna(row["crp_count"]) else []
        agreed += (model(assessed([*born(24, row["gest_age"]), *record]), "mbarara")["value"] == 3) == row[
            "neonatal_sepsis"
        ]
    assert agreed >= 480


def test_with_only_a_day_of_birth_the_mothers_fever_still_counts_and_an_old_dose_never_does():
    link = [encounter(partOf={"reference": "Encounter/labour"}), encounter("mum", id="labour")]
    fever = observation("temperature", 39.3, of="mum", effectiveDateTime=f"{ago(48)[:10]}T15:00:00Z")
    assert latest(patient(birthDate=ago(48)[:10]), *link, fever) == {"maternal_temperature": 39.3}
    assert latest(*born(3), *link, drug("ceftriaxone", 48, of="mum")) == {}
