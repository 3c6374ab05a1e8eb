"""`train` and `evaluate`."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tables import some
from ward import admitted, bundle, cli, cohorts, model

from benchmarks.studies import cross_validated_auroc
from fhir_mappings.history.data_sets import DataSet, collect
from models.errors import InputError
from models.pack import SHIPPED, Pack
from models.policy.cohorts import with_packs
from models.training import fit, metrics
from models.training.recipes import RECIPES
from models.training.replay import replay


def probabilities(*paths):
    return replay(collect(DataSet().stream(paths)), cohorts(), "committee").probability.tolist()


def test_evaluate_gives_every_hour_a_probability_and_draws_a_report(stays, tmp_path):
    stays.to_parquet(tmp_path / "a.parquet")
    result = cli(
        "evaluate", tmp_path / "a.parquet", "--predictions", tmp_path / "a.csv", "--report", tmp_path / "a.html"
    )
    rows = stays.merge(pd.read_csv(tmp_path / "a.csv").rename(columns={"hour": "ICULOS"}), validate="one_to_one")
    assert len(rows) == len(stays)
    assert rows.probability.between(0, 1, "neither").all()
    fair = rows[rows.ICULOS <= 58]
    assert f"{roc_auc_score(fair.SepsisLabel, fair.probability):.3f}  AUROC" in result.stdout

    page = (tmp_path / "a.html").read_text()
    assert page.count("<svg") == 5
    assert not re.search(r'(src|href)="(?!#)', page)
    for words in (
        "news2",
        "kernel_density",
        "diagnostic odds ratio",
        "neighbours: won",
        "alerts per 100",
        "sex: female",
        "within days",
    ):
        assert words in page


def test_the_hour_matched_auroc_counts_pairs_at_the_same_hour():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "hour": random.integers(5, size=200),
            "sick": random.integers(2, size=200),
            "risk": random.integers(9, size=200),
        }
    )
    pairs = table[table.sick == 1].merge(table[table.sick == 0], on="hour")
    won = (np.sign(pairs.risk_x - pairs.risk_y).mean() + 1) / 2
    assert metrics.hour_matched_auroc(table, table.risk.to_numpy(float)) == pytest.approx(won)


def test_psv_folders_and_spreadsheets_read_as_parquet_does(stays, tmp_path):
    table = some(stays, 2, 2).sort_values(["patient_id", "ICULOS"])
    table.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "psv").mkdir()
    for id, stay in table.groupby("patient_id"):
        stay.drop(columns="patient_id").to_csv(tmp_path / f"psv/{id}.psv", sep="|", na_rep="NaN", index=False)
    spreadsheet = table.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "a.csv").write_text(f"Export für März\r\n\r\n{spreadsheet};;\r\n", "cp1252", newline="")
    assert probabilities(tmp_path / "psv") == probabilities(tmp_path / "a.csv") == probabilities(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(SepsisLabel=0), "only one class"),
        (lambda t: t.drop(columns="SepsisLabel"), "no labels"),
        (lambda t: t.assign(Temp=t.Temp * 1.8 + 32), "temperature.*units"),
        (lambda t: t.assign(Glucose=6.5), "glucose.*units"),
        (lambda t: t.assign(HR="fast"), "'fast' in the column hr"),
        (lambda t: t.assign(SepsisLabel=2), "0 or 1"),
        (lambda t: t.drop(columns="ICULOS"), "iculos is missing"),
        (lambda t: pd.concat([t, t]), "two rows for one hour"),
        (lambda t: t, "too few events"),
    ],
)
def test_unusable_data_is_refused_with_the_cause(stays, tmp_path, change, cause):
    change(some(stays, 15, 15)).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=cause):
        fit.require_events(collect(DataSet().stream([tmp_path / "a.parquet"])), fit.FEWEST_TO_FIT)


def test_a_refitted_or_recalibrated_pack_goes_to_work_by_one_setting(stays, tmp_path):
    stays.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text(json.dumps(bundle(admitted("a"))))
    shipped = model(json.loads(cli("score", tmp_path / "a.json", "--json").stdout), "committee")
    for more in ([], ["--recalibrate", SHIPPED / "adult"]):
        result = cli("train", "adult", tmp_path / "a.parquet", "--out", tmp_path / "pack", *more)
        assert result.returncode == 0, result.stderr
        assert "400 patients, 100 of them" in (tmp_path / "pack/MODEL_CARD.md").read_text()
        own = model(
            json.loads(cli("score", tmp_path / "a.json", "--json", packs=f'["{tmp_path}/pack"]').stdout), "committee"
        )
        assert own["version"] == Pack.load(tmp_path / "pack").manifest.version != shipped["version"]
        for page in ("MODEL_CARD.md", "report.html"):
            assert own["version"] in (tmp_path / "pack" / page).read_text()

    table = replay(
        collect(DataSet().stream([tmp_path / "a.parquet"])), with_packs([Pack.load(tmp_path / "pack")]), "committee"
    )
    figures = metrics.headline(table)
    assert (figures["calibration slope"], figures["observed over expected"]) == pytest.approx((1, 1), abs=0.01)


def test_bacteraemia_reaches_its_cross_validated_auroc(data):
    assert (
        cross_validated_auroc(RECIPES["bacteraemia"], collect(DataSet().stream([data / "vienna-bacteremia"]))) >= 0.765
    )
