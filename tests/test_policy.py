"""The tier table as data: an entry decides what it says it does, and a bad one is refused by name."""

import copy
import sys
import tomllib

import msgspec
import pytest
from nursery import WELL_BABY, born
from ward import NOW, SHOCK, WELL, chart_of, charted, cohorts, culture, patient

from cds_service.wording import Wording
from models import criteria
from models.assess import assess
from models.assessment import Assessment
from models.criteria import catalogue
from models.errors import InputError
from models.pack import load_packs
from models.policy.cohorts import with_packs
from models.policy.table import read_policy, shipped_policy


def edited(path, toml):
    """The cohorts of the shipped policy, with the table at `path` replaced, or removed if `toml` is None."""
    written = table = copy.deepcopy(shipped_policy().written)
    *outer, last = path.split(".")
    for key in outer:
        table = table[key]
    if toml is None:
        del table[last]
    else:
        table[last] = tomllib.loads(f"entry = {toml}")["entry"]
    return with_packs([], policy=read_policy(written))


def assessed_by(cohorts, record):
    return assess([chart_of(record)], NOW, cohorts)[0]


def test_a_limit_and_its_condition_come_from_the_policy():
    strict = edited(
        "cohorts.adult.models.qsofa",
        '{ high = { from = 2, with = ["suspected infection"] }, intermediate = 1, source = "a test" }',
    )
    one, two = (charted(WELL | {"respiratory_rate": 22, "systolic_bp": systolic}) for systolic in (120, 100))
    records = (charted(WELL), one, [*one, culture()], two, [*two, culture()])
    tiers = [assessed_by(strict, record).model("qsofa").tier for record in records]
    assert tiers == ["low", "intermediate", "intermediate", "intermediate", "high"]


ONE_CLINICAL, TWO_CLINICAL = {"heart_rate": 190}, {"heart_rate": 190, "temperature": 35.5}
ONE_LABORATORY, TWO_LABORATORY = {"crp": 40}, {"crp": 40, "platelets": 60}


@pytest.mark.parametrize(
    ("signs", "newborn", "neonate"),
    [
        (ONE_CLINICAL | ONE_LABORATORY, "low", "low"),
        (TWO_LABORATORY, "low", "intermediate"),
        (ONE_CLINICAL | TWO_LABORATORY, "intermediate", "intermediate"),
        (TWO_CLINICAL, "intermediate", "intermediate"),
        (TWO_CLINICAL | ONE_LABORATORY, "intermediate", "intermediate"),
        (TWO_CLINICAL | TWO_LABORATORY, "high", "high"),
    ],
)
def test_each_way_to_a_tier_by_ema_signs(signs, newborn, neonate):
    found = [assessed_by(cohorts(), [*born(hours, 39), *charted(WELL_BABY | signs)]) for hours in (30, 240)]
    assert [assessment.model("ema").tier for assessment in found] == [newborn, neonate]


def test_critical_follows_the_entry_and_not_its_name():
    assert assessed_by(cohorts(), charted(SHOCK)).critical
    plain = assessed_by(edited("cohorts.adult.models.shock.critical", "false"), charted(SHOCK))
    assert (plain.tier, plain.critical) == ("high", False)
    neutropenic = charted(WELL | {"temperature": 38, "neutrophils": 0.1})
    assert assessed_by(edited("cohorts.adult.models.neutropenic_fever.critical", "true"), neutropenic).critical


def test_the_policy_says_which_scores_a_card_lists():
    def also(cohorts):
        return dict(Wording(assessed_by(cohorts, charted(WELL)), cohorts).lines())["Also"]

    assert "qSOFA 0" in also(cohorts())
    assert "qSOFA" not in also(edited("cohorts.adult.models.qsofa.on_card", "false"))


def test_a_new_rule_is_one_file_and_one_entry(tmp_path, monkeypatch):
    (tmp_path / "pulse.py").write_text(
        "from models.criteria.rule import Rule\n"
        "from models.opinion import Opinion\n"
        "RULE = Rule('pulse', 'pulse', lambda snapshot: Opinion(snapshot['heart_rate']))\n"
    )
    monkeypatch.setattr(criteria, "__path__", [*criteria.__path__, str(tmp_path)])
    catalogue.rules.cache_clear()
    try:
        with_pulse = edited("cohorts.adult.models.pulse", '{ high = 150, source = "a test" }')
    finally:
        catalogue.rules.cache_clear()
        sys.modules.pop("models.criteria.pulse", None)
    assessment = assessed_by(with_pulse, charted(WELL | {"heart_rate": 150}))
    assert Wording(assessment, with_pulse).summary() == "High sepsis risk: pulse 150"


def test_the_shipped_policy_uses_every_rule():
    entries = [entry for cohort in shipped_policy().cohorts for entry in (*cohort.before_fitted, *cohort.after_fitted)]
    assert {entry.rule.name for entry in entries} == set(catalogue.rules())


@pytest.mark.parametrize(
    ("entry", "key", "toml", "complaint"),
    [
        ("cohorts.adult.models.news3", "", "{}", "no rule is named 'news3'"),
        ("cohorts.adult.models.news2", "hgih", "9", "hgih"),
        ("cohorts.adult.models.news2", "high", '"nine"', "`high`"),
        ("cohorts.adult.models.news2", "high", "nan", "`high`"),
        ("cohorts.adult.models.news2", "high", "true", "`high`"),
        ("cohorts.adult.models.news2", "high", "[]", "`high`"),
        ("cohorts.adult.models.news2", "high", "5", "must be lower"),
        ("cohorts.adult.models.news2", "high", '"when met"', "is a score"),
        ("cohorts.adult.models.news2", "high", '{ with = ["suspected infection"] }', "give `from`"),
        ("cohorts.adult.models.news2", "high", '{ from = 9, with = ["a cough"] }', "'a cough'"),
        ("cohorts.adult.models.news2", "critical", "true", "needs a limit for `high`"),
        ("cohorts.adult.models.news2", "source", None, "needs a `source`"),
        ("cohorts.adult.models.shock", "high", "2", "is a red flag"),
        ("cohorts.neonate.models.ema", "high", "{ signs = { clincal = 2 } }", "does not count clincal signs"),
        ("cohorts.child.models.fitted", "", None, "missing"),
        ("cohorts.child.models.fitted", "high", "0.2", "must be empty"),
        ("cohorts.child", "key_measures", '["pulse"]', "'pulse'"),
        ("cohorts.child", "ages", "{}", "at least one age"),
        ("cohorts.child", "failing_organs", '{ score = "pelod", from = 1 }', "'pelod'"),
    ],
)
def test_a_bad_entry_is_refused_by_name(entry, key, toml, complaint):
    with pytest.raises(InputError) as refusal:
        edited(f"{entry}.{key}" if key else entry, toml)
    assert f"at {entry}: " in str(refusal.value)
    assert complaint in str(refusal.value)


def test_every_assessment_names_the_policy_and_any_change_gives_another_version():
    shipped = assessed_by(cohorts(), charted(WELL)).policy
    assert shipped.startswith(f"{shipped_policy().written['version']}-")
    assert assessed_by(cohorts(), [patient(birthDate=None)]).policy == shipped
    changed = (
        edited("cohorts.adult.models.news2.intermediate", "5"),
        with_packs(load_packs(), high_from={"committee": 0.2}),
    )
    assert len({shipped, *(assessed_by(cohorts, charted(WELL)).policy for cohorts in changed)}) == 3


def test_an_assessment_stored_without_a_policy_opens():
    stored = b'{"patient": "p1", "at": "2027-01-02T09:00:00Z", "tier": "low"}'
    assert msgspec.json.decode(stored, type=Assessment).policy == ""
