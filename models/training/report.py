"""One self-contained HTML page on how a pack, and every model beside it, did on some labelled data."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from models.chart.measures import DAY
from models.errors import InputError
from models.pack import Manifest
from models.training import metrics, plots
from models.training.burden import AlertReplay, often_enough
from models.training.fusion import fusion

BEDSIDE_LIMITS = {"news2": 5, "sirs": 2, "qsofa": 2, "sofa": 2, "phoenix": 2, "paediatric_sirs": 2, "nsofa": 4}
PERCENTILES = (70, 80, 85, 90, 93, 95, 97, 99)
MOST_LINES = 12


class Section(NamedTuple):
    title: str
    text: str
    tables: Sequence[pd.DataFrame] = ()
    plots: Sequence[str] = ()


def report(table: pd.DataFrame, about: Manifest, *, simulated: bool, note: str = "") -> str:
    fair = metrics.judged(table)
    if fair["sick"].nunique() < 2:
        raise InputError(f"the patients whom the {about.label} model covers do not include both outcomes")
    template = jinja2.Environment(autoescape=True).from_string(
        (files("models.training") / "report.html").read_text("utf-8")
    )
    return template.render(
        about=about,
        note=note,
        simulated=simulated or about.simulated,
        patients=fair["patient_id"].nunique(),
        sick=fair.loc[fair["sick"] == 1, "patient_id"].nunique(),
        moments=len(fair),
        left_out=len(table) - len(fair),
        headline=metrics.headline(table),
        sections=list(_sections(table, fair, about)),
        cell=_cell,
    )


def _sections(table: pd.DataFrame, fair: pd.DataFrame, about: Manifest) -> Iterator[Section]:
    yield _discrimination(fair, about)
    yield _calibration(fair)
    yield _thresholds(fair, about)
    if table["patient_id"].duplicated().any() and about.high:
        yield _days_ahead(table)
    if about.high and often_enough(table):
        yield _alerts(table, about)
    if any(column.startswith("sub.") for column in fair.columns):
        yield _sub_models(fair)
    yield _groups(fair, about)


def _discrimination(fair: pd.DataFrame, about: Manifest) -> Section:
    sick, patients = fair["sick"].to_numpy() == 1, fair["patient_id"].factorize()[0]
    others = [
        c for c in fair.columns if c.startswith("value.") and c != f"value.{about.name}" and fair[c].nunique() > 1
    ]
    risks = {about.name: fair["probability"], **{column.removeprefix("value."): fair[column] for column in others}}
    rows, roc, precision, bands = {}, dict[str, object](), {}, list[Sequence[object]]()
    for name, risk in risks.items():
        ranking = metrics.Ranking(risk.to_numpy(float), sick, patients)
        curves = ranking.curves()
        drawn = [(c.auroc, c.auprc, plots.roc_points(c), plots.precision_points(c)) for c in ranking.resampled()]
        aurocs, auprcs, *band = zip(*drawn, strict=True)
        bands = bands or [*band]
        rows[name] = {
            "has a value": f"{risk.notna().mean():.0%}",
            "AUROC": _with_interval(curves.auroc, aurocs),
            "AUPRC": _with_interval(curves.auprc, auprcs),
            "hour-matched AUROC": metrics.hour_matched_auroc(fair, risk.to_numpy(float)),
        }
        if not roc or (len(roc) < MOST_LINES and risk.notna().mean() > 0.5 and risk.nunique() > 2):
            roc[name], precision[name] = plots.roc_points(curves), plots.precision_points(curves)
    return Section(
        "Every model, side by side",
        "Intervals are 95%, from resampling patients; the band is the pack's. A moment with no value ranks lowest.",
        [_table(rows, "model")],
        [
            plots.curves_plot("False-positive rate", "Sensitivity", roc, bands[0]),
            plots.curves_plot("Sensitivity (recall)", "Precision", precision, bands[1]),
        ],
    )


def _calibration(fair: pd.DataFrame) -> Section:
    tenth = ((fair["probability"].rank(method="first") - 1) * 10 // len(fair) + 1).astype(int).rename("tenth")
    tenths = fair.groupby(tenth).agg(predicted=("probability", "mean"), observed=("sick", "mean"))
    return Section(
        "Calibration", "Does a stated risk come true that often?", [tenths], [plots.calibration_plot(tenths)]
    )


def _thresholds(fair: pd.DataFrame, about: Manifest) -> Section:
    sick, risk = fair["sick"].to_numpy() == 1, fair["probability"]
    middle, top = (about.intermediate, about.high) if about.high and about.intermediate else risk.quantile([0.7, 0.9])
    tests = {f"{about.name} ≥ {limit:.2%}": risk >= limit for limit in (middle, top)}
    if about.high:
        tests |= {"final tier high": fair["tier"] == "high"}
    tests |= _bedside_alarms(fair)
    bands = {
        f"under {middle:.2%}": risk < middle,
        f"{middle:.2%} to {top:.2%}": (risk >= middle) & (risk < top),
        f"{top:.2%} and over": risk >= top,
    }
    levels = {
        name: {
            "share of moments": inside.mean(),
            "likelihood ratio": metrics.diagnostic(inside.to_numpy(), sick)["LR+"],
        }
        for name, inside in bands.items()
    }
    return Section(
        "As a diagnostic test",
        "Counted by moment. The second table gives multilevel likelihood ratios: one for each band of risk.",
        [
            _table({name: metrics.diagnostic(test.to_numpy(), sick) for name, test in tests.items()}, "test"),
            _table(levels, "risk"),
        ],
    )


def _days_ahead(table: pd.DataFrame) -> Section:
    before_any_onset = table["onset"].isna() | (table["at"] < table["onset"])
    before = table[table["fair"] & before_any_onset & (table["tier"] != "unknown")]
    wait = (before["onset"] - before["at"]) / DAY
    onsets = pd.DataFrame({day: wait <= day for day in range(1, 8)})
    relative = (onsets.groupby(before["tier"], observed=True).mean() / onsets.mean()).T.rename_axis("within days")
    return Section(
        "Relative risk by tier over the following days",
        "The chance of onset within so many days of a moment in each tier, over that of all moments. "
        "No onset is counted after a record ends.",
        [relative],
        [plots.table_plot(relative.iloc[:, ::-1], "Days ahead", "Relative risk")],
    )


def _alerts(table: pd.DataFrame, about: Manifest) -> Section:
    alerts, known = AlertReplay(table), (table["tier"] != "unknown").to_numpy()
    limits = np.nanpercentile(table["probability"], PERCENTILES)
    ours = {f"{about.name} ≥ {limit:.2%}, with the rules": alerts.at_threshold(limit) for limit in limits}
    bedside = {name: alerts.run(alarm.to_numpy() & known) for name, alarm in _bedside_alarms(table).items()}
    rows = {"as served": alerts.as_served(), **ours, **bedside}
    columns = ["alerts per 100 patient-days", "share warned before onset", "median lead, hours"]
    lines = {about.name: list(ours.values()), **{name: [burden] for name, burden in bedside.items()}}
    curve = pd.DataFrame(
        {name: {b.alerts_per_100_days: b.warned for b in line} for name, line in lines.items()}
    ).sort_index()
    return Section(
        "Alerts",
        "The service's own alert policy, replayed. Each alert is taken to be accepted at once. "
        "A patient counts as warned if an alert was open in the 48 hours before onset.",
        [pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="alert on")).set_axis(columns, axis=1)],
        [plots.table_plot(curve, "Alerts per 100 patient-days", "Share warned before onset")],
    )


def _sub_models(fair: pd.DataFrame) -> Section:
    shares = {}
    for member in dict.fromkeys(column.split(".")[1] for column in fair.columns if column.startswith("sub.")):
        risks = fair.filter(like=f"sub.{member}.").rename(columns=lambda column: column.split(".")[2])
        shares[f"{member}: available"] = risks.notna().mean()
        shares[f"{member}: won"] = risks.idxmax(axis=1).value_counts(normalize=True).reindex(risks.columns).fillna(0)
    text = (
        "The share of moments at which each had its inputs, and at which it gave the highest risk. Wald tests are "
        "adjusted for repeated measures. The best subset of tests is chosen on half the patients, judged on the rest."
    )
    return Section("Sub-models", text, [pd.DataFrame(shares).rename_axis("sub-model"), fusion(fair)])


def _groups(fair: pd.DataFrame, about: Manifest) -> Section:
    ages = pd.cut(
        fair["age"],
        [0, 28 / 365, 1, 5, 18, 45, 65, 80, 200],
        right=False,
        labels=["under 28 days", "28 days to 1", "1–4", "5–17", "18–44", "45–64", "65–79", "80 and over"],
    )
    rows = {}
    for kind, group_of in (
        ("sex", fair["male"].map({1: "male", 0: "female"})),
        ("age", ages),
        ("hospital", fair["site"]),
    ):
        for name, group in fair.groupby(group_of, observed=True):
            sick, risk = group["sick"].to_numpy() == 1, group["probability"].to_numpy()
            rows[f"{kind}: {name}"] = {
                "patients": group["patient_id"].nunique(),
                "with the outcome": group["patient_id"][sick].nunique(),
                "AUROC": metrics.auroc(risk, sick),
                "observed over expected": sick.mean() / risk.mean(),
                "share high": (group["tier"] == "high").mean() if about.high else np.nan,
            }
    return Section("By sex, age and hospital", "Small groups give loose figures.", [_table(rows, "group")])


def _bedside_alarms(table: pd.DataFrame) -> dict[str, "pd.Series[bool]"]:
    """Where each bedside score reaches its usual limit. A score that nobody has a point of is left out."""
    return {
        f"{name} ≥ {limit}": table[f"value.{name}"] >= limit
        for name, limit in BEDSIDE_LIMITS.items()
        if f"value.{name}" in table and (table[f"value.{name}"] > 0).any()
    }


def _table(rows: Mapping[str, Mapping[str, object]], name: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=name)).dropna(axis=1, how="all")


def _with_interval(value: float, resamples: Sequence[float]) -> str:
    low, high = np.quantile(resamples, (0.025, 0.975))
    return f"{value:.3f} ({low:.3f}–{high:.3f})"


def _cell(value: object) -> str:
    if isinstance(value, float):
        if not np.isfinite(value):
            return "–"
        return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
