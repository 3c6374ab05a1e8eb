"""The Mbarara study of early-onset sepsis: its data, and its ways of comparing classifiers."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold

from fhir_mappings.history.tables import numbers, read_table
from models.chart.measures import Values
from models.estimators.base import Sick
from models.estimators.screened import classifiers, fit_with_smote, score_of
from models.training import metrics

PHYSICIAN_SENSITIVITY, PHYSICIAN_SPECIFICITY = 47 / 53, 46 / 429  # the paper's table 9
MOST_MISSING = 0.8


def cross_validate(inputs: Values, sick: Sick) -> tuple[pd.DataFrame, dict[str, Values]]:
    """Stratified 10-fold, a row being a patient. Gives the figures, and each classifier's accuracy in each fold."""
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(inputs, sick))
    figures, accuracies = {}, {}
    for name, classifier in classifiers().items():
        score, right = np.empty(len(sick)), []
        for train, test in folds:
            pipeline = fit_with_smote(classifier, inputs[train], sick[train])
            score[test] = score_of(pipeline, inputs[test])
            right.append(pipeline.score(inputs[test], sick[test]))
        false_rate, sensitivity, _ = roc_curve(sick, score)
        accuracies[name] = np.array(right)
        figures[name] = {
            "accuracy": np.mean(right),
            "AUROC": metrics.auroc(score, sick),
            "sensitivity at the physician's specificity": np.interp(1 - PHYSICIAN_SPECIFICITY, false_rate, sensitivity),
            "specificity at the physician's sensitivity": 1 - np.interp(PHYSICIAN_SENSITIVITY, sensitivity, false_rate),
        }
    return pd.DataFrame(figures).T, accuracies


def wilcoxon_tests(accuracies: Mapping[str, Values]) -> "pd.Series[float]":
    """The p-value for each pair of classifiers, from their accuracies fold by fold."""
    return pd.Series({
        f"{one} and {other}": wilcoxon(a, b).pvalue if (a != b).any() else 1.0
        for (one, a), (other, b) in combinations(accuracies.items(), 2)
    })  # fmt: skip


def importances(inputs: pd.DataFrame, sick: Sick) -> "pd.Series[float]":
    forest = RandomForestClassifier(300, random_state=0).fit(inputs.fillna(inputs.mean()), sick)
    return pd.Series(forest.feature_importances_, inputs.columns).sort_values(ascending=False)


def read_study(path: Path) -> pd.DataFrame:
    """The authors' table, with words as yes-or-no columns and the mostly empty ones dropped, as the paper does."""
    table = read_table(path, ("neonatal_sepsis", "blood_culture", "crp_count"))
    columns: dict[str, pd.Series[Any]] = {}
    for name in table.columns:
        cells = table[name].str.replace(" ", "").str.lower()
        if cells.str.fullmatch(r"[\d.,]*").mean() > 0.9:
            columns[name] = numbers(table, name, path)
        else:
            answers = sorted(set(cells) - {""})
            for answer in answers[1:]:
                columns[name if len(answers) == 2 else f"{name}={answer}"] = (cells == answer).where(cells != "")
    study = pd.DataFrame(columns).astype(float)
    return study.loc[:, study.isna().mean() <= MOST_MISSING]
