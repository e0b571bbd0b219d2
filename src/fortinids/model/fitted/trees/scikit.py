"""The trees of scikit-learn's classifiers, and of its isolation forest."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fortinids.detectors.base import probability
from fortinids.detectors.trees.scorer import NoTrees
from fortinids.internal.arrays import Scores
from fortinids.model.fitted.output import Reading
from fortinids.model.fitted.trees.forest import Forest, Fork, Nodes, Split, link_through


def averaged(model: Any, reading: Reading) -> Forest:
    """One tree, or a forest whose trees' probabilities are averaged."""
    members, is_attack = getattr(model, "estimators_", [model]), reading.signs > 0
    shares = (member.tree_.value[:, 0, is_attack].sum(axis=1) for member in members)
    trees = [_nodes(m, share / len(members)) for m, share in zip(members, shares, strict=True)]
    return _forest(model, trees, lambda totals: totals.clip(0, 1))


def boosted(model: Any, reading: Reading) -> Forest:
    check_two_classes(model.n_classes_)
    if model.init not in (None, "zero"):
        raise NoTrees("it starts from another estimator")
    scale = 2 if model.loss == "exponential" else 1
    benign, attack = (1, 1) if model.init == "zero" else model.init_.class_prior_
    trees: list[Nodes] = [[math.log(attack / benign)]]
    for member in model.estimators_[:, 0]:
        trees.append(_nodes(member, scale * model.learning_rate * member.tree_.value[:, 0, 0]))
    return _forest(model, trees, link_through(reading, probability))


def voting(model: Any, reading: Reading) -> Forest:
    """AdaBoost, in which each tree casts its weight for one class and against the other."""
    check_two_classes(model.n_classes_)
    if not hasattr(model.estimators_[0], "tree_"):
        raise NoTrees("it boosts something other than trees")
    weights = 2 * model.estimator_weights_ / model.estimator_weights_.sum()
    trees = [
        _nodes(member, np.where(member.tree_.value[:, 0].argmax(axis=1), weight, -weight))
        for member, weight in zip(model.estimators_, weights, strict=False)  # It may stop early.
    ]
    return _forest(model, trees, link_through(reading, probability))


def isolating(model: Any, reading: Reading) -> Forest:
    usual = len(model.estimators_) * _mean_depth(np.array(model.max_samples_))
    trees = []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        tree = member.tree_
        depths = tree.compute_node_depths() - 1 + _mean_depth(tree.n_node_samples)
        is_subset = len(columns) < model.n_features_in_
        trees.append(_nodes(member, depths / usual, columns if is_subset else None))
    return _forest(model, trees, link_through(reading, lambda totals: -np.exp2(-totals)))


def binned(model: Any, reading: Reading) -> Forest:
    """HistGradientBoosting, which has no public way to its trees."""
    check_two_classes(len(model.classes_))
    trees: list[Nodes] = [[float(model._baseline_prediction.item())]]
    for (tree,) in model._predictors:
        sets = np.unpackbits(tree.raw_left_cat_bitsets.view(np.uint8), axis=1, bitorder="little")
        trees.append([_binned_node(node, sets) for node in tree.nodes])
    return Forest(trees, link_through(reading, probability), rounded=lambda values: values)


CONVERTERS: dict[str, Callable[[Any, Reading], Forest]] = {
    "DecisionTreeClassifier": averaged,
    "ExtraTreeClassifier": averaged,
    "RandomForestClassifier": averaged,
    "ExtraTreesClassifier": averaged,
    "GradientBoostingClassifier": boosted,
    "HistGradientBoostingClassifier": binned,
    "AdaBoostClassifier": voting,
    "IsolationForest": isolating,
}


def check_two_classes(classes: int) -> None:
    if classes > 2:
        raise NoTrees(
            f"it boosts {classes} classes, so its score is no sum of trees. Fit it to tell attacks "
            "from benign flows"
        )


def _forest(model: Any, trees: list[Nodes], link: Callable[[Scores], Scores]) -> Forest:
    takes_missing = model.__sklearn_tags__().input_tags.allow_nan
    return Forest(trees, link, takes_missing=takes_missing, takes_infinite=False)


def _nodes(member: Any, values: Scores, columns: Sequence[int] | None = None) -> Nodes:
    tree = member.tree_
    features = tree.feature if columns is None else np.take(columns, tree.feature.clip(0))
    parts = features, tree.threshold, tree.missing_go_to_left, tree.children_left
    return [
        value if left < 0 else Fork(Split(feature, threshold, not missing_left), left, right)
        for feature, threshold, missing_left, left, right, value in zip(
            *(part.tolist() for part in (*parts, tree.children_right, values)), strict=True
        )
    ]


def _binned_node(node: Any, sets: Any) -> Fork | float:
    if node["is_leaf"]:
        return float(node["value"])
    feature, left, right = (int(node[name]) for name in ("feature_idx", "left", "right"))
    missing_left = bool(node["missing_go_to_left"])
    if node["is_categorical"]:  # Its own encoder has made any unknown category missing.
        members = frozenset(np.flatnonzero(sets[node["bitset_idx"]]).tolist())
        return Fork(Split(feature, math.inf, missing_left, members), right, left)
    return Fork(Split(feature, float(node["num_threshold"]), not missing_left), left, right)


def _mean_depth(rows: Any) -> Any:
    """How deep a row would lie in a random tree of so many (Liu, Ting and Zhou, 2008)."""
    many = np.maximum(rows, 2)
    return np.where(rows > 2, 2 * (np.log(many - 1) + np.euler_gamma - 1 + 1 / many), rows - 1)
