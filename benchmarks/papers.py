"""Every accuracy figure in docs/models.md: python -m benchmarks.papers DATA [STUDY...]"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import mbarara, studies
from fhir_mappings.files import Archive
from fhir_mappings.history.data_sets import DataSet, collect
from fhir_mappings.vocabulary import Vocabulary
from models.chart.measures import INDEX
from models.chart.readings import readings_at
from models.chart.snapshot import Snapshot
from models.estimators.kernel_density import KernelDensityRisk
from models.estimators.neighbours import NeighbourRisk
from models.estimators.sub_models import WorstSubModel
from models.features.insulin import insulin_sensitivity
from models.policy.cohorts import with_packs
from models.training import feeds, fit, metrics
from models.training.burden import AlertReplay
from models.training.fusion import fusion
from models.training.recipes import RECIPES
from models.training.replay import replay


def read(folder):
    return collect(DataSet().stream([folder]))


def adults(data):
    """Fitted on four fifths of the stays, as `train` first does, and judged on the rest."""
    recipe, (development, held_out) = RECIPES["adult"], fit.split(read(data / "physionet2019"))
    cohorts = with_packs([fit.fit(recipe, development)])
    table = replay(held_out, cohorts, "committee")
    table[["patient_id", "hour", "probability"]].to_csv("held-out-predictions.csv", index=False)
    plainer = {
        "four-hourly vitals": lambda case: feeds.with_vitals_every(case, 4),
        "no Encounter": feeds.without_encounter,
        "no ward": feeds.without_ward,
    }
    by_feed = {
        name: metrics.headline(replay(map(change, held_out), cohorts, "committee")) for name, change in plainer.items()
    }
    print(pd.DataFrame({"as charted": metrics.headline(table), **by_feed}))

    fair = metrics.judged(table)
    sick = fair.sick.to_numpy() == 1
    print(pd.Series({c: metrics.auroc(fair[c].to_numpy(float), sick) for c in fair if c.startswith("value.")}))
    print(fusion(fair))
    alert_burden(table)
    pooling(recipe, development, held_out)


def alert_burden(table):
    alerts, known, rows = AlertReplay(table), (table.tier != "unknown").to_numpy(), {}
    rows["as served"] = alerts.as_served()
    sweep = [alerts.at_threshold(limit) for limit in np.nanquantile(table.probability, np.linspace(0.2, 0.99, 40))][
        ::-1
    ]
    for name, limit in (("news2", 5), ("sirs", 2)):
        rows[name] = bedside = alerts.run((table[f"value.{name}"] >= limit).to_numpy() & known)
        warned = [burden.warned for burden in sweep]
        rows[f"ours, warning as many as {name}"] = [
            np.interp(bedside.warned, warned, column) for column in zip(*sweep, strict=True)
        ]
    for name in ("news2", "sirs"):
        line = [alerts.run((table[f"value.{name}"] >= limit).to_numpy() & known) for limit in range(12, 0, -1)]
        rows[f"{name}, warning as many as ours"] = [
            np.interp(rows["as served"].warned, [b.warned for b in line], column) for column in zip(*line, strict=True)
        ]
    print(
        pd.DataFrame([list(row) for row in rows.values()], list(rows), ["alerts per 100 days", "warned", "lead hours"])
    )


def pooling(recipe, development, held_out):
    """What centroids cost against the papers' own method, which keeps every row."""
    train, test = (
        fit.draw_sample(recipe._replace(plainer_feeds=0, well_share=share), cases)
        for cases, share in ((development, 0.03), (held_out, 0.03))
    )
    members = {name: (estimator, columns) for name, estimator, columns in recipe.members}
    exact = {
        "neighbours": WorstSubModel(NeighbourRisk(), members["neighbours"][0].tests),
        "kernel_density": KernelDensityRisk(members["kernel_density"][0].estimator.log_columns),
    }
    for name, unpooled in exact.items():
        pooled, columns = members[name]
        fitted = (
            estimator.fit(train.inputs[:, columns], train.sick, train.patients) for estimator in (unpooled, pooled)
        )
        print(
            name,
            "AUROC with every row, and pooled:",
            *(f"{metrics.auroc(one.risk(test.inputs[:, columns]), test.sick):.3f}" for one in fitted),
        )


def hospitals(data):
    print(studies.site_by_site(RECIPES["adult"], read(data / "physionet2019")).T)


def bloodstream(data):
    recipe, cases = RECIPES["bacteraemia"], read(data / "vienna-bacteremia")
    print(f"cross-validated AUROC {studies.cross_validated_auroc(recipe, cases):.3f}")
    print(studies.repeated_splits(recipe, fit.draw_sample(recipe, cases), repeats=5))


def young_infants(data):
    recipe, cases = RECIPES["young-infant"], read(data / "who-young-infants")
    print(f"cross-validated AUROC {studies.cross_validated_auroc(recipe, cases):.3f}")
    print(studies.site_by_site(recipe, cases))


def newborns(data):
    study = mbarara.read_study(data / "mbarara/neonates.csv")
    rule, grew = study.pop("neonatal_sepsis").to_numpy() == 1, study["blood_culture"].to_numpy() == 1
    for title, inputs, sick in (
        ("its own label", study, rule),
        ("blood culture", study.drop(columns="blood_culture"), grew),
    ):
        figures, accuracies = mbarara.cross_validate(inputs.to_numpy(), sick)
        tests = mbarara.wilcoxon_tests(accuracies)
        print(
            f"Against {title}",
            figures,
            f"{(tests < 0.05).sum()} of {len(tests)} pairs differ",
            mbarara.importances(inputs, sick).head(),
            sep="\n",
        )
    print("The rule against blood culture", pd.Series(metrics.diagnostic(rule, grew)), sep="\n")


def insulin(data):
    """At each laboratory glucose drawn during an insulin infusion in the MIMIC-IV demo."""
    folder = data / "mimic-iv-fhir-demo"
    ids = {
        int(p["identifier"][0]["value"]): p["id"]
        for p in pd.read_json(folder / "MimicPatient.ndjson.gz", lines=True).to_dict("records")
    }
    glucose = pd.read_csv(folder / "glucose.csv", parse_dates=["charttime"]).dropna()
    glucose["at"] = glucose.charttime.dt.tz_localize(
        "America/New_York", ambiguous=True, nonexistent="shift_forward"
    ).map(pd.Timestamp.timestamp)
    drawn, infused, found = dict(list(glucose.groupby(glucose.subject_id.map(ids)))), 0, []
    for chart in Archive([folder]).charts(Vocabulary.of_site(Path("tests/mimic-site.toml"))):
        own = drawn[chart.patient.id]
        readings = readings_at(INDEX["glucose"], own["at"].to_numpy(), own.valuenum.to_numpy() / 18.016)
        snapshot = Snapshot(
            [replace(chart, readings=np.concatenate([chart.readings, readings])).checked()],
            [np.unique(readings["time"])],
        )
        infused += (snapshot.highest("insulin", 0) > 0).sum()
        found += [1e4 * value for value in insulin_sensitivity(snapshot).value if value > 0]
    print(
        f"{infused} draws during an infusion; a sensitivity at {len(found)}; quartiles ×10⁻⁴",
        np.percentile(found, (25, 50, 75)).round(2),
    )


if __name__ == "__main__":
    pd.set_option("display.precision", 3, "display.width", 200, "display.max_columns", 20)
    every = {study.__name__: study for study in (adults, hospitals, bloodstream, young_infants, newborns, insulin)}
    for name in sys.argv[2:] or every:
        print(f"\n## {name}", flush=True)
        every[name](Path(sys.argv[1]))
