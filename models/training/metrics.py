"""How well a risk tells sick moments from well ones. Intervals resample patients, never moments."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.metrics import roc_curve

from models.chart.measures import Values
from models.estimators.base import PatientNumbers, Sick, log_odds

RESAMPLES = 200


class Curves(NamedTuple):
    """At each threshold, from the strictest down."""

    sensitivity: Values
    false_rate: Values
    precision: Values

    @property
    def auroc(self) -> float:
        return float(np.trapezoid(np.r_[0, self.sensitivity], np.r_[0, self.false_rate]))

    @property
    def auprc(self) -> float:
        return float(np.diff(self.sensitivity, prepend=0) @ self.precision)


class Ranking:
    """Sorted once, so that each resample costs two sums. A moment with no value ranks lowest."""

    def __init__(self, risk: Values, sick: Sick, patients: PatientNumbers) -> None:
        self._level = np.unique(-np.nan_to_num(risk, nan=-np.inf), return_inverse=True)[1]
        self._sick, self._patient = sick, np.unique(patients, return_inverse=True)[1]

    def curves(self, weights: Values | float = 1) -> Curves:
        true = np.bincount(self._level, np.where(self._sick, weights, 0)).cumsum()
        false = np.bincount(self._level, np.where(self._sick, 0, weights)).cumsum()
        return Curves(true / true[-1], false / false[-1], true / np.maximum(true + false, 1))

    def resampled(self) -> Iterator[Curves]:
        """Sick and well patients are drawn apart, so that every resample holds both."""
        random, ever = np.random.default_rng(0), np.bincount(self._patient, self._sick) > 0
        for _ in range(RESAMPLES):
            drawn = np.concatenate([random.choice(group, len(group)) for group in map(np.flatnonzero, (ever, ~ever))])
            weights = np.bincount(drawn, minlength=len(ever))[self._patient].astype(float)
            if weights[~self._sick].any():
                yield self.curves(weights)


def auroc(risk: Values, sick: Sick) -> float:
    return Ranking(risk, sick, np.arange(len(sick))).curves().auroc if 0 < sick.sum() < len(sick) else np.nan


def hour_matched_auroc(table: pd.DataFrame, risk: Values) -> float:
    """Over pairs at the same hour of their stays, so that a clock scores one half."""
    labelled = table[["hour", "sick"]].assign(risk=np.nan_to_num(risk, nan=-np.inf)).dropna()
    labelled["ranks"] = labelled.groupby("hour")["risk"].rank().where(labelled["sick"] == 1, 0)
    hours = labelled.groupby("hour").agg(sick=("sick", "sum"), all=("sick", "size"), ranks=("ranks", "sum"))
    pairs = (hours["sick"] * (hours["all"] - hours["sick"])).sum()
    return float((hours["ranks"] - hours["sick"] * (hours["sick"] + 1) / 2).sum() / pairs) if pairs else np.nan


def calibration(risk: Values, sick: Sick) -> tuple[float, float]:
    """The intercept and slope of the outcome on the risk's log-odds: 0 and 1 when it is right."""
    inputs = np.column_stack([np.ones(len(risk)), log_odds(risk)])
    intercept, slope = sm.GLM(sick.astype(float), inputs, sm.families.Binomial()).fit().params
    return float(intercept), float(slope)


def false_alarm_ratio(risk: Values, alarm: Sick, sick: Sick) -> float:
    """A bedside alarm's false moments over the risk's, at the alarm's sensitivity."""
    false_rate, sensitivity, _ = roc_curve(sick, np.nan_to_num(risk))
    ours = np.interp(alarm[sick].mean(), sensitivity, false_rate)
    return float(alarm[~sick].mean() / ours) if ours else np.nan


def diagnostic(positive: Sick, sick: Sick) -> dict[str, float]:
    hit, miss = np.float64((positive & sick).sum()), np.float64((~positive & sick).sum())
    false, clear = np.float64((positive & ~sick).sum()), np.float64((~positive & ~sick).sum())
    with np.errstate(divide="ignore", invalid="ignore"):
        sensitivity, specificity = hit / (hit + miss), clear / (clear + false)
        return {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "PPV": hit / (hit + false),
            "NPV": clear / (clear + miss),
            "LR+": sensitivity / (1 - specificity),
            "LR−": (1 - sensitivity) / specificity,
            "diagnostic odds ratio": hit * clear / (miss * false),
        }


class Wald(NamedTuple):
    chi_square: float
    p_values: Values
    """For each risk, of the hypothesis that it adds nothing to the others."""
    fitted: Values


def wald(risks: Values, sick: Sick, patients: PatientNumbers) -> Wald:
    """The regression of the outcome on one or more risks, as [risk, row], with errors clustered by patient."""
    inputs = np.column_stack([np.ones(len(sick)), log_odds(risks).T])
    clusters = {"groups": np.unique(patients, return_inverse=True)[1]}
    regression = sm.GLM(sick.astype(float), inputs, sm.families.Binomial())
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = regression.fit(cov_type="cluster", cov_kwds=clusters)
            chi_square = float(fit.wald_test(np.eye(len(risks) + 1)[1:], scalar=True).statistic)
        except ValueError:  # there is no test of a constant risk, or of one that separates the patients perfectly
            return Wald(np.nan, np.full(len(risks), np.nan), regression.fit().fittedvalues)
        return Wald(chi_square, fit.pvalues[1:], fit.fittedvalues)


def judged(table: pd.DataFrame) -> pd.DataFrame:
    """The moments of a replay on which figures are based."""
    return table[table["fair"] & table["probability"].notna()]


def headline(table: pd.DataFrame) -> dict[str, float]:
    fair = judged(table)
    risk, sick = fair["probability"].to_numpy(), fair["sick"].to_numpy() == 1
    curves = Ranking(risk, sick, fair["patient_id"].factorize()[0]).curves()
    figures = {
        "AUROC": curves.auroc,
        "AUPRC": curves.auprc,
        "calibration slope": calibration(risk, sick)[1],
        "observed over expected": sick.mean() / risk.mean(),
    }
    if table["hour"].nunique() > 1:
        scored = table[table["probability"].notna()]
        figures = {"hour-matched AUROC": hour_matched_auroc(scored, scored["probability"].to_numpy()), **figures}
        figures["share of hours that are high"] = (table["tier"] == "high").mean()
        if "value.news2" in fair:
            alarm = fair["value.news2"].to_numpy() >= 5
            figures["false hours of NEWS2 ≥ 5 for each of the model's"] = false_alarm_ratio(risk, alarm, sick)
        well = scored[scored["onset"].isna() & scored["sick"].notna() & (scored["hour"] > 24)]
        if well["fair"].nunique() == 2:
            late, early = well.groupby("fair")["probability"].mean()
            figures["long-stay risk ratio"] = late / early
    return figures
