"""What a card says about the parts of a chart that it could not use."""

from dataclasses import replace

import pytest
from ward import NOW, SHOCK, WELL, chart_of, charted, cohorts, patient

from cds_service.hooks.cards import risk_card
from models.assess import assess
from models.chart.skips import Skipped


def card_for(record, **changes):
    [assessment] = assess([replace(chart_of(record), **changes)], NOW, cohorts())
    return assessment.tier, risk_card(assessment, cohorts())["detail"]


@pytest.mark.parametrize(
    ("record", "tier"),
    [
        (charted(WELL), "low"),
        (charted({"respiratory_rate": 8, "spo2": 91, "heart_rate": 45}), "intermediate"),
        (charted(SHOCK), "high"),
        ([], "unknown"),
        ([patient(birthDate=None)], "unknown"),
    ],
)
def test_every_card_names_what_the_server_never_offers(record, tier):
    found, detail = card_for(record, not_offered=["drugs", "procedures", "conditions"])
    assert found == tier
    assert "**Not available from the EHR:** drugs, procedures and conditions. This card does not reflect" in detail
    assert "Not available" not in card_for(record)[1]


def test_unread_values_are_counted_by_their_kind_and_not_their_words():
    skipped = [
        Skipped("Observation/a", "any words", "unknown unit", "crp"),
        Skipped("Observation/b", "any words", "implausible", "sodium"),
        Skipped("Observation/c", "any words", "unreadable value", "sodium"),
        Skipped("Observation/d", "nothing for sodium", "no value", "sodium"),
        Skipped("Observation/e", "a code for something else", "unknown code"),
    ]
    assert "**Not read:** 3 charted values, for CRP and sodium." in card_for(charted(WELL), skipped=skipped)[1]
    assert "Not read" not in card_for(charted(WELL), skipped=skipped[3:])[1]
