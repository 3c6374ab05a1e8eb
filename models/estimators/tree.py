"""The entropy tree of Gwadry-Sridhar et al., which is read as paths."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from models.chart.measures import Values
from models.chart.snapshot import Indices
from models.estimators.base import PatientNumbers, RiskEstimator, Sick


class EntropyTree(RiskEstimator):
    """An unknown answer is no "no": at each question it goes the way that fitted the data best."""

    def __init__(self, leaves: int = 24, least_in_leaf: float = 0.002) -> None:
        self.leaves = leaves
        self.least_in_leaf = least_in_leaf

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        limits = {"max_leaf_nodes": self.leaves, "min_samples_leaf": self.least_in_leaf}
        tree = DecisionTreeClassifier(criterion="entropy", random_state=0, **limits).fit(X, sick).tree_
        is_leaf = tree.children_left < 0
        # A leaf leads to itself, so that all rows can take the same number of steps.
        self.next_ = np.where(is_leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right]).T.copy()
        self.question_, self.threshold_ = np.maximum(tree.feature, 0), tree.threshold.copy()
        self.unknown_goes_right_ = tree.missing_go_to_left == 0
        self.share_, self.depth_ = tree.value[:, 0, 1].copy(), int(tree.max_depth)

    def risk(self, X: Values) -> Values:
        following, rows, node = self._following(X), np.arange(len(X)), np.zeros(len(X), np.int64)
        for _ in range(self.depth_):
            node = following[rows, node]
        share: Values = self.share_[node]
        return share

    def path(self, row: Values) -> list[int]:
        """The columns that this row is asked about, from the root down."""
        following, node, asked = self._following(row[None])[0].tolist(), 0, []
        while following[node] != node:
            asked.append(int(self.question_[node]))
            node = following[node]
        return list(dict.fromkeys(asked))

    def _following(self, X: Values) -> Indices:
        """The node to which each row would go from each node, as [row, node]."""
        answers = X[:, self.question_].astype(np.float32)  # the precision at which scikit-learn chose the thresholds
        right = np.where(np.isnan(answers), self.unknown_goes_right_, answers > self.threshold_)
        return np.where(right, self.next_[:, 1], self.next_[:, 0])
