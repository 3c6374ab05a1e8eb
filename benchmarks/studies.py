"""Ways of judging a recipe that the papers use. Every split is by patient."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.model_selection import GroupShuffleSplit

from models.estimators.committee import patient_folds
from models.policy.cohorts import with_packs
from models.training import metrics
from models.training.cases import Case
from models.training.fit import Sample, draw_sample, fit
from models.training.recipes import Recipe
from models.training.replay import replay


def cross_validated_auroc(recipe: Recipe, cases: Sequence[Case], folds: int = 5) -> float:
    """The whole committee, head and all, is fitted again inside each fold."""
    inputs, sick, patients, *_ = draw_sample(recipe, cases)
    risk = np.empty(len(sick))
    for held_out in patient_folds(sick, patients, folds, seed=1):
        fitted = recipe.committee().fit(inputs[~held_out], sick[~held_out], patients[~held_out])
        risk[held_out] = fitted.risk(inputs[held_out])
    return metrics.auroc(risk, sick)


def repeated_splits(recipe: Recipe, sample: Sample, repeats: int = 10) -> pd.DataFrame:
    """The committee and each member over 70/30 splits, as in the bloodstream-infection paper.

    That paper's classes were balanced and it cut at one half. The like cut here is the training prevalence.
    """
    inputs, sick, patients, *_ = sample
    rows = []
    for train, test in GroupShuffleSplit(repeats, test_size=0.3, random_state=0).split(inputs, sick, patients):
        committee = recipe.committee().fit(inputs[train], sick[train], patients[train])
        votes = committee.vote(inputs[test]).log_odds
        odds = dict(
            zip(["committee", *committee.names_], [committee.decision(votes), *committee.own_odds(votes)], strict=True)
        )
        for name, own in odds.items():
            positive = own >= logit(sick[train].mean())
            figures = metrics.diagnostic(positive, sick[test])
            rows.append({
                "model": name,
                "AUROC": metrics.auroc(own, sick[test]),
                "accuracy": (positive == sick[test]).mean(),
                **{figure: figures[figure] for figure in ("PPV", "sensitivity", "specificity")},
            })  # fmt: skip
    return pd.DataFrame(rows).groupby("model", sort=False).mean()


def site_by_site(recipe: Recipe, cases: Sequence[Case]) -> pd.DataFrame:
    """Each hospital or country in turn is left out of the fitting, and judged."""
    rows = {}
    for site in sorted({case.site for case in cases}):
        pack = fit(recipe, [case for case in cases if case.site != site])
        table = replay([case for case in cases if case.site == site], with_packs([pack]), pack.manifest.name)
        fair = metrics.judged(table)
        counts = {
            "patients": fair["patient_id"].nunique(),
            "with the outcome": fair["patient_id"][fair["sick"] == 1].nunique(),
        }
        rows[site] = counts | metrics.headline(table)
    return pd.DataFrame(rows).T
