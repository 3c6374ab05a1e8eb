"""The page that travels with a pack: whom it is for, what it was fitted on, and how it did."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from models.estimators.boosting import Boosting, LassoThenBoosting
from models.estimators.logistic import Logistic
from models.estimators.pooled import Pooled
from models.estimators.sub_models import WorstSubModel
from models.estimators.tree import EntropyTree
from models.pack import Pack
from models.training import metrics
from models.training.cases import Case
from models.training.recipes import Recipe


def model_card(pack: Pack, recipe: Recipe, cases: Sequence[Case], held_out: pd.DataFrame, *, refitted: bool) -> str:
    about, fair = pack.manifest, metrics.judged(held_out)
    sick = fair["sick"].to_numpy() == 1
    ranking = metrics.Ranking(fair["probability"].to_numpy(), sick, fair["patient_id"].factorize()[0])
    low, high = np.quantile([curves.auroc for curves in ranking.resampled()], (0.025, 0.975))
    figures = {name: f"{value:.3f}" for name, value in metrics.headline(held_out).items()}
    figures["AUROC"] += f" (95% interval {low:.3f} to {high:.3f})"
    members = (
        f"| {name} | {weight:.2f} | {metrics.auroc(fair[f'value.{name}'].to_numpy(), sick):.3f} |"
        for name, weight in zip(pack.committee.names_, pack.committee.weights, strict=True)
    )
    limits = {"intermediate": about.intermediate, "high": about.high}
    tiers = (
        " ".join(f"`{tier}` begins at {limit:.2%}." for tier, limit in limits.items() if limit) or "It sets no tier."
    )
    sources = sorted({case.source for case in cases})
    paragraphs = [
        f"# Model card: {about.label}",
        "**Fitted on simulated data. It says nothing about any real patient, and only the demo loads it.**"
        if about.simulated
        else "",
        f"Version {about.version}, for the {' and '.join(about.cohorts)} cohort. "
        f"It gives the chance {about.outcome}. {tiers}",
        "## Data",
        f"{len(cases):,} patients, {sum(bool((case.sick == 1).any()) for case in cases):,} of them with the outcome. "
        + " ".join(sources),
        "## Method",
        recipe.method + ("" if refitted else " On this data only its calibration and tiers were fitted."),
        "The pack holds no patient's row."
        if _holds_no_rows(pack)
        else "**The pack holds patients' rows. Guard it as you do their records.**",
        "## Results",
        f"The whole procedure was first run on four fifths of the patients, and judged on the other "
        f"{fair['patient_id'].nunique():,}. Those are the figures below. It was then "
        "run on everyone to make this pack.",
        "\n".join(["| figure | value |", "|---|---|", *(f"| {name} | {value} |" for name, value in figures.items())]),
        "\n".join(["| member | weight in this pack | AUROC alone |", "|---|---|---|", *members]),
        "## Limits",
        f"{recipe.limits} It has not been validated clinically or tried prospectively, and it is not a cleared "
        "medical device. Measure it on your own patients with `sepsis-cds evaluate` before relying on it.",
    ]
    return "\n\n".join(textwrap.fill(p, 120) if "|" not in p else p for p in paragraphs if p) + "\n"


def _holds_no_rows(pack: Pack) -> bool:
    def safe(estimator: object) -> bool:
        if isinstance(estimator, WorstSubModel):
            return safe(estimator.estimator)
        return isinstance(estimator, Pooled | Boosting | LassoThenBoosting | Logistic | EntropyTree)

    return all(map(safe, pack.committee.estimators_))
