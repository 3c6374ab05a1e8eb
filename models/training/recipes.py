"""What each `train RECIPE` fits.

The neonatal paper is "Nearest neighbor and logistic regression analyses of clinical and heart rate characteristics in
the early diagnosis of neonatal sepsis". A number with no source beside it is this product's own choice.
"""

from collections.abc import Sequence
from typing import NamedTuple

from models.criteria.canadian_icu import BEDSIDE
from models.estimators.boosting import Boosting, LassoThenBoosting
from models.estimators.committee import Committee, Member
from models.estimators.kernel_density import KernelDensityRisk
from models.estimators.logistic import Logistic
from models.estimators.neighbours import NeighbourRisk
from models.estimators.pooled import Pooled
from models.estimators.screened import BestClassifier
from models.estimators.sub_models import WorstSubModel
from models.estimators.tree import EntropyTree
from models.features.adult import ADULT, SUB_MODEL_TESTS
from models.features.bacteraemia import BACTERAEMIA
from models.features.bloodstream import BLOODSTREAM
from models.features.heart_rate_characteristics import Characteristics
from models.features.infants import LATE_ONSET, LATE_ONSET_TESTS
from models.pack import FEATURE_SETS, FORMAT, Manifest
from models.training.outcomes import Labelling

OUTLOOK = "outlook"
"""The member that learns who has the outcome at any time in the stay. Its errors differ from the others'."""
_TELLING_TESTS = ("wbc", "monocytes_percent", "crp", "creatinine", "bilirubin", "magnesium", "alp")


class Recipe(NamedTuple):
    manifest: Manifest
    members: Sequence[Member]
    method: str
    """For the model card."""
    limits: str
    labelling: Labelling
    """For a site's own data."""
    tier_percentiles: Sequence[float] = (0.7, 0.9)
    """Of the development risks, where `intermediate` begins and where `high` does: the neonatal paper's groups."""
    well_share: float = 1
    """Of the well moments, how many are used. Neighbouring hours say much the same."""
    plainer_feeds: float = 0
    """The share of stays that are also learned as a plainer feed would show them."""

    def committee(self) -> Committee:
        return Committee(self.members)


def _adult_members() -> list[Member]:
    base = ["age", *(f"{vital}:last" for vital in ("heart_rate", "respiratory_rate", "temperature", "mean_bp", "spo2"))]
    sub_model_inputs = ADULT.at(*base, *(f"{test}:log12" for test in SUB_MODEL_TESTS))
    tests = {test: [len(base) + number] for number, test in enumerate(SUB_MODEL_TESTS)}
    logged = ["insulin_sensitivity", "respiratory_rate:last", "diastolic_bp:last", "sirs"]
    logged_places = list(range(len(logged)))
    density_inputs = ADULT.at(*logged, "temperature:last", "heart_rate:last", "systolic_bp:last")

    others = {*sub_model_inputs[len(base) :], *ADULT.at(*BEDSIDE)}
    boosted = [column for column in range(len(ADULT.columns)) if column not in others]
    # A tree sees a tenth of the columns. Listed five times, those that say most are seldom out of its reach.
    boosted += 4 * ADULT.at("log_hours_before_icu", "hours_in_unit", "surgical_icu", "fio2:hours_old")
    plain = {"learning_rate": 0.055, "num_iterations": 450, "num_leaves": 20, "feature_fraction": 0.1, "lambda_l2": 400}
    plain |= {"min_data_in_leaf": 100, "max_bin": 127}
    at_random = plain | {"extra_trees": True, "num_leaves": 48, "feature_fraction": 0.15, "lambda_l2": 200}
    neighbours = Pooled(NeighbourRisk(), sick_centroids=60, well_centroids=140)
    density = Pooled(KernelDensityRisk(logged_places), sick_centroids=100, well_centroids=200)
    return [
        ("boosting", Boosting([plain, at_random]), boosted),
        (OUTLOOK, Boosting([at_random | {"num_leaves": 31, "num_iterations": 400}]), boosted),
        ("neighbours", WorstSubModel(neighbours, tests), sub_model_inputs),
        ("logistic", WorstSubModel(Logistic(), tests), sub_model_inputs),
        ("kernel_density", density, density_inputs),
        ("tree", EntropyTree(), ADULT.at(*BEDSIDE)),
    ]


def _bloodstream_members(neighbour_inputs: Sequence[int]) -> list[Member]:
    """The learners of the bloodstream-infection paper."""
    bag = {"learning_rate": 0.025, "num_iterations": 300, "num_leaves": 12, "feature_fraction": 0.4, "lambda_l2": 10}
    return [
        ("boosting", Boosting([{**bag, "extra_trees": True, "learning_rate": 0.04}]), None),
        ("lasso_then_boosting", LassoThenBoosting(Boosting([{**bag, "num_leaves": 6}]), C=0.03), None),
        ("logistic", Logistic(C=0.03), None),
        ("neighbours", Pooled(NeighbourRisk(), sick_centroids=60, well_centroids=200), neighbour_inputs),
    ]


def _late_onset_members() -> list[Member]:
    tests = {"rr_intervals": LATE_ONSET.at(*(f"{measure}:over12" for measure in Characteristics._fields))}
    tests |= {test: LATE_ONSET.at(f"{test}:last12") for test in LATE_ONSET_TESTS}
    return [
        ("neighbours", WorstSubModel(NeighbourRisk(), tests, base_competes=False), None),
        ("logistic", WorstSubModel(Logistic(), tests, base_competes=False), None),
    ]


def _manifest(
    recipe: str, *, name: str, label: str, cohorts: list[str], outcome: str, horizon: str, members_shown: bool = False
) -> Manifest:
    return Manifest(
        format=FORMAT,
        name=name,
        label=label,
        cohorts=cohorts,
        outcome=outcome,
        horizon=horizon,
        members_shown=members_shown,
        feature_set=recipe,
        columns=list(FEATURE_SETS[recipe].columns),
    )


RECIPES = {
    "adult": Recipe(
        _manifest(
            "adult",
            name="committee",
            label="committee",
            cohorts=["adult"],
            outcome="that sepsis has begun or begins within 6 hours",
            horizon="within 6 h",
            members_shown=True,
        ),
        _adult_members(),
        method="A logistic head over the out-of-fold votes of six members: boosting on the last 48 hours of vital "
        "signs and laboratory results; the same, taught who becomes septic at any time in the stay (the outlook); "
        "nearest neighbours and logistic regression, each as a base sub-model and one "
        "for each of nine tests; a joint kernel density of vital signs; and an entropy tree over bedside criteria.",
        limits="It is for adults in intensive care. It also learns from which tests are ordered and from whether "
        "FiO2 is charted, and those habits differ between hospitals.",
        labelling=Labelling(every_hours=1, hours_before=6, hours_after=3, antibiotic_days=5),
        well_share=0.17,
        plainer_feeds=0.3,
    ),
    "bacteraemia": Recipe(
        _manifest(
            "bacteraemia",
            name="bacteraemia",
            label="bacteraemia",
            cohorts=["adult"],
            outcome="that a blood culture drawn now is positive",
            horizon="of cultures",
        ),
        _bloodstream_members(
            BACTERAEMIA.at("age", "neutrophils_to_lymphocytes", *(f"{t}:log" for t in _TELLING_TESTS))
        ),
        method="A logistic head over the out-of-fold votes of boosting, Lasso then boosting, logistic regression and "
        "nearest neighbours, on the blood count, CRP and chemistry of the last 24 hours.",
        limits="Every patient in such data was cultured, so the chance holds only where a clinician would draw one.",
        labelling=Labelling(every_hours=0, hours_before=0, hours_after=4),
        tier_percentiles=(),
    ),
    "young-infant": Recipe(
        _manifest(
            "young-infant",
            name="young_infant",
            label="young infant model",
            cohorts=["neonate", "child"],
            outcome="of a positive blood or spinal-fluid culture, if this infant is ill",
            horizon="of cultures",
        ),
        [("logistic", Logistic(C=0.1), None)],
        method="Logistic regression on fever, cold, heart rate, respiratory rate, age and weight.",
        limits="It is for term infants of 3 to 90 days. The infants in the WHO study were brought ill to hospitals in "
        "Ethiopia, the Gambia, Papua New Guinea and the Philippines in the 1990s, so its chances are too high for a "
        "well baby. It never gives the tier `high`.",
        labelling=Labelling(every_hours=24, hours_before=11, hours_after=12, until_day=91),
        tier_percentiles=(0.9,),
    ),
    "newborn-early-onset": Recipe(
        _manifest(
            "newborn-early-onset",
            name="early_onset",
            label="early onset model",
            cohorts=["newborn"],
            outcome="of early-onset sepsis",
            horizon="within a day",
        ),
        [("best_classifier", BestClassifier(), None)],
        method="The best, by cross-validated ROC area, of the Mbarara study's seven classifiers, each with SMOTE "
        "inside the fold, on maternal risks, clinical signs and laboratory tests.",
        limits="It is for the first 72 hours of life, at the unit that it was fitted on.",
        labelling=Labelling(every_hours=24, hours_before=23, hours_after=24, antibiotic_days=5, until_day=3),
    ),
    "neonatal-late-onset": Recipe(
        _manifest(
            "neonatal-late-onset",
            name="late_onset",
            label="late onset model",
            cohorts=["neonate"],
            outcome="that late-onset sepsis has begun or begins within 6 hours",
            horizon="within 6 h",
            members_shown=True,
        ),
        _late_onset_members(),
        method="Nearest neighbours and logistic regression, fused by a bivariable regression. Each has a sub-model for "
        "heart-rate characteristics and one for each of seven tests of the last 12 hours, all with birth weight and "
        "age, and the worst wins.",
        limits="It is for infants from day 7, at the unit that it was fitted on. It gains from a test having been "
        "ordered at all, which is partly the team's own suspicion.",
        # The spacing, the window, the five days of antibiotics and the age are all the neonatal paper's.
        labelling=Labelling(every_hours=6, hours_before=6, hours_after=18, antibiotic_days=5, from_day=7),
    ),
    "paediatric-bloodstream": Recipe(
        _manifest(
            "paediatric-bloodstream",
            name="bloodstream",
            label="bloodstream committee",
            cohorts=["child"],
            outcome="of a bloodstream infection today",
            horizon="today",
        ),
        _bloodstream_members(
            BLOODSTREAM.at(
                "temperature:max24",
                "heart_rate:change_of_mean24",
                "crp:change72",
                "platelets:change72",
                "wbc:last",
                "line_days",
            )
        ),
        method="A logistic head over the out-of-fold votes of boosting, Lasso then boosting, logistic regression and "
        "nearest neighbours, on today against 72 hours earlier, line and parenteral-nutrition days, and WHO z-scores. "
        "Every uninfected day is a control.",
        limits="It is for children at the unit that it was fitted on.",
        labelling=Labelling(every_hours=24, hours_before=5, hours_after=18),
    ),
}
