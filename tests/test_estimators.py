"""Each estimator keeps scikit-learn's contract, and each fast path agrees with a slow, obvious one."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from models.estimators.boosting import Boosting, LassoThenBoosting
from models.estimators.committee import Committee, patient_folds
from models.estimators.kernel_density import KernelDensityRisk
from models.estimators.logistic import Logistic
from models.estimators.neighbours import NeighbourRisk
from models.estimators.pooled import Pooled
from models.estimators.sub_models import WorstSubModel
from models.estimators.tree import EntropyTree
from models.training import metrics
from models.training.fusion import best_tests

SMALL = Boosting([{"num_iterations": 20, "min_data_in_leaf": 2, "num_threads": 1}])


@pytest.fixture
def rows():
    """Correlated inputs on very different scales. The second is U-shaped."""
    random = np.random.default_rng(0)
    plain = random.normal(size=(1500, 3))
    sick = plain[:, 0] + plain[:, 1] ** 2 + random.normal(size=1500) > 2.5
    return np.column_stack([plain[:, 0], 1000 * plain[:, 1], np.exp(plain[:, 0] + plain[:, 2])]), sick


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        NeighbourRisk(),
        KernelDensityRisk(),
        Logistic(),
        EntropyTree(),
        SMALL,
        LassoThenBoosting(SMALL),
        Pooled(NeighbourRisk(2.5), least_patients=1),  # at 3, a risk of one half would leave `predict` to rounding
        WorstSubModel(Logistic()),
        Committee([("a", Logistic(), None), ("b", EntropyTree(), None)], folds=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 40


def test_the_neighbourhood_grows_until_it_holds_ten_sick_records(rows):
    X, sick = rows
    distances = cdist(X[1000:], X[:1000], "mahalanobis", VI=np.linalg.inv(np.cov(X[:1000].T)))
    slow = [10 / (np.flatnonzero(sick[np.argsort(row)])[9] + 1) for row in distances]
    assert NeighbourRisk().fit(X[:1000], sick[:1000]).risk(X[1000:]) == pytest.approx(slow)


def test_the_kernel_classifier_is_the_ratio_of_two_densities(rows):
    X, sick = rows
    logged = np.column_stack([X[:, :2], np.log(X[:, 2])])
    well, ill = (gaussian_kde(logged[:1000][sick[:1000] == label].T)(logged[1000:].T) for label in (False, True))
    for prior in (0.5, 0.1):
        fast = KernelDensityRisk([2], prior).fit(X[:1000], sick[:1000]).risk(X[1000:])
        assert fast == pytest.approx(prior * ill / (prior * ill + (1 - prior) * well))


def test_the_density_leaves_out_an_input_that_was_never_charted(rows):
    X, sick = rows
    without = KernelDensityRisk().fit(np.column_stack([X[:, :2], np.full(len(X), np.nan)]), sick)
    assert without.risk(X) == pytest.approx(KernelDensityRisk().fit(X[:, :2], sick).risk(X[:, :2]))
    assert KernelDensityRisk().fit(X, sick).risk(X) != pytest.approx(without.risk(X))


def test_logistic_and_tree_agree_with_scikit_learn(rows):
    X, sick = rows
    slow = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, sick).predict_proba(X)[:, 1]
    assert Logistic().fit(X, sick).risk(X) == pytest.approx(slow)

    answers = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, np.median(X, axis=0) < X)
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=24, min_samples_leaf=0.002, random_state=0)
    ours = EntropyTree().fit(answers, sick)
    assert ours.risk(answers) == pytest.approx(tree.fit(answers, sick).predict_proba(answers)[:, 1])
    assert ours.path(answers[0]) == list(
        dict.fromkeys(tree.tree_.feature[tree.decision_path(answers[:1]).indices[:-1]])
    )


def test_the_lasso_drops_inputs_that_say_nothing():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 20))
    sick = X[:, 7] + random.normal(size=1000) > 0
    assert LassoThenBoosting(SMALL, C=0.02).fit(X, sick).kept_.tolist() == [7]


@pytest.mark.parametrize("weights", [[1, 1, -1, 1], [1, 1, 1], [[1, 1]] * 4, [1, np.nan, 1, 1], [0, 0, 1, 1]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        NeighbourRisk().fit([[0], [1], [2], [3]], [0, 0, 1, 1], sample_weight=weights)


def test_the_worst_available_sub_model_wins_and_the_useful_test_is_found(rows):
    X, sick = rows
    X[::2, 1] = np.nan
    fitted = WorstSubModel(NeighbourRisk(), {"u": [1], "noise": [2]}).fit(X[:1000], sick[:1000])
    tested = ~np.isnan(X[:1000, 1])
    alone = NeighbourRisk().fit(X[:1000][tested, :2], sick[:1000][tested])
    risks = fitted.risks(X[1000:])
    assert np.isnan(risks[1, ::2]).all()
    assert risks[1, 1::2] == pytest.approx(alone.risk(X[1001::2, :2]))
    assert fitted.risk(X[1000:]) == pytest.approx(np.nanmax(risks, axis=0))
    chosen, area = best_tests(fitted.names_, risks, sick[1000:])
    assert "u" in chosen
    assert area == pytest.approx(
        roc_auc_score(sick[1000:], np.nanmax(risks[[0, *map(fitted.names_.index, chosen)]], axis=0))
    )


def test_every_centroid_is_pooled_from_ten_patients_and_little_is_lost(rows):
    X, sick = rows
    pooled = Pooled(NeighbourRisk(3)).fit(X[:1000], sick[:1000], np.arange(1000) // 2)
    assert pooled.fewest_patients_ >= 10
    exact = NeighbourRisk().fit(X[:1000], sick[:1000])
    assert roc_auc_score(sick[1000:], pooled.risk(X[1000:])) > roc_auc_score(sick[1000:], exact.risk(X[1000:])) - 0.06
    with pytest.raises(ValueError, match="too few to pool"):
        Pooled(NeighbourRisk()).fit(X, sick, np.arange(1500) % 9)


def test_a_member_that_only_remembers_patients_gets_no_weight():
    random = np.random.default_rng(0)
    patients = np.arange(300).repeat(20)
    sick = (random.random(300) < 0.3)[patients]
    X = np.column_stack([random.normal(size=(300, 2))[patients], sick + random.normal(size=len(sick))])
    committee = Committee([("memory", NeighbourRisk(), [0, 1]), ("signal", Logistic(), [2])]).fit(X, sick, patients)
    assert committee.head_[1] < 0.1
    assert committee.head_[2] == pytest.approx(1, abs=0.1)
    assert all(not set(patients[fold]) & set(patients[~fold]) for fold in patient_folds(sick, patients, 5, 0))


def test_ranking_figures_agree_with_scikit_learn(rows):
    X, sick = rows
    risk, weights = X[:, 0].round(1), np.arange(len(X)) % 3.0
    curves = metrics.Ranking(risk, sick, np.arange(len(X))).curves(weights)
    assert curves.auroc == pytest.approx(roc_auc_score(sick, risk, sample_weight=weights))
    assert curves.auprc == pytest.approx(average_precision_score(sick, risk, sample_weight=weights))


def test_diagnostic_figures_reproduce_table_5_of_the_kernel_paper():
    counts = [200, 13, 327, 5531]
    figures = metrics.diagnostic(
        np.repeat([True, False, True, False], counts), np.repeat([True, True, False, False], counts)
    )
    printed = {"sensitivity": 0.94, "specificity": 0.94, "PPV": 0.38, "NPV": 1, "LR+": 17, "diagnostic odds ratio": 260}
    assert {name: figures[name] for name in printed} == pytest.approx(printed, rel=0.012)


def test_repeating_each_record_does_not_inflate_the_wald_statistic(rows):
    X, sick = rows
    risk, patients = Logistic().fit(X, sick).risk(X), np.arange(len(X))
    once, repeated = (metrics.wald(risk.repeat(n)[None], sick.repeat(n), patients.repeat(n)).chi_square for n in (1, 8))
    assert repeated == pytest.approx(once, rel=0.01)
