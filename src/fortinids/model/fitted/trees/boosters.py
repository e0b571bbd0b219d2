"""The trees of XGBoost, LightGBM and CatBoost, each read by that library's own rules."""

import json
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fortinids.detectors.base import probability
from fortinids.detectors.trees.scorer import NoTrees
from fortinids.internal.arrays import Scores
from fortinids.model.fitted.boosters import booster_of, xgboost_categories
from fortinids.model.fitted.output import Reading
from fortinids.model.fitted.predictor import UNRECORDED
from fortinids.model.fitted.trees.forest import (
    Cells,
    Forest,
    Nodes,
    Split,
    as_numbers,
    below,
    flattened,
    link_through,
)
from fortinids.model.fitted.trees.scikit import check_two_classes

_LIGHTGBM_ZERO = float(np.float32(1e-35))  # Anything this small is 0 to LightGBM.
_LIGHTGBM_INFINITY = 1e300  # As its dump writes it.


def from_xgboost(model: Any, reading: Reading) -> Forest:
    booster = booster_of(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    settings, objective = learner["learner_model_param"], learner["objective"]["name"]
    check_two_classes(int(settings["num_class"]))
    is_logistic = objective.endswith(":logistic")
    if not is_logistic and objective not in ("binary:logitraw", "reg:squarederror"):
        raise NoTrees(f"its objective is {objective}. Fit it with binary:logistic")
    boosting = learner["gradient_booster"]
    if "trees" not in (grown := boosting.get("gbtree", boosting)["model"]):
        raise NoTrees("it boosts something other than trees")
    kept = grown["trees"]
    if model is not booster and (best := booster.attr("best_iteration")):  # A Booster uses all.
        kept = kept[: grown["iteration_indptr"][int(best) + 1]]
    missing = float(np.float32(getattr(model, "missing", np.nan)))
    start = float(settings["base_score"].strip("[]"))
    trees: list[Nodes] = [[math.log(start / (1 - start)) if is_logistic else start]]
    for tree, weight in zip(kept, boosting.get("weight_drop", [1] * len(kept)), strict=False):
        trees.append(_xgboost_tree(tree, weight, None if math.isnan(missing) else missing))

    def output(totals: Scores) -> Any:
        single = totals.astype(np.float32)
        return 1 / (1 + np.exp(-single)) if is_logistic else single

    dtypes = xgboost_categories(booster) if booster.feature_names else {}
    recorded = {at: dtype.categories for at, dtype in dtypes.items() if dtype is not UNRECORDED}
    if any(values is None for values in recorded.values()):
        raise NoTrees("XGBoost does not record categories beyond ASCII. Encode them first")
    return Forest(
        trees,
        link_through(reading, output),
        precision=np.float32,
        features=lambda inputs: _coded(inputs, recorded),
        absent_is_missing=True,
    )


def _xgboost_tree(tree: dict[str, Any], weight: float, missing: float | None) -> Nodes:
    numbers = np.array(tree["split_conditions"], np.float32).tolist()  # Also the leaves' values.
    spans = zip(*(tree[f"categories_{n}"] for n in ("nodes", "segments", "sizes")), strict=True)
    members = {at: frozenset(tree["categories"][first : first + n]) for at, first, n in spans}

    def read(at: int) -> tuple[Split, int, int] | float:
        if (left := tree["left_children"][at]) < 0:
            return float(weight * numbers[at])
        threshold = math.inf if at in members else below(numbers[at])  # Equal goes right.
        feature, missing_left = tree["split_indices"][at], tree["default_left"][at]
        split = Split(feature, threshold, not missing_left, members.get(at), also_missing=missing)
        return split, left, tree["right_children"][at]

    return flattened(0, read)


def from_lightgbm(model: Any, reading: Reading) -> Forest:
    booster = booster_of(model)
    dump = booster.dump_model()  # Like `predict`, it ends at the best iteration.
    check_two_classes(dump["num_class"])
    objective, _, slope = dump.get("objective", "custom").partition(" sigmoid:")
    if objective not in ("binary", "cross_entropy", "regression"):
        raise NoTrees(f"its objective is {objective}. Fit it with the objective binary")
    roots = [tree["tree_structure"] for tree in dump["tree_info"]]
    scale = float(slope or 1) / (len(roots) if dump["average_output"] else 1)

    def features(inputs: Any) -> Any:
        places = [at for at, kind in enumerate(_dtypes(inputs)) if hasattr(kind, "categories")]
        return _coded(inputs, dict(zip(places, booster.pandas_categorical or (), strict=False)))

    def output(totals: Scores) -> Scores:
        return scale * totals if objective == "regression" else probability(scale * totals)

    return Forest(
        [flattened(root, _lightgbm_node) for root in roots],
        link_through(reading, output),
        rounded=lambda values: np.where(np.abs(values) <= _LIGHTGBM_ZERO, 0, values),
        features=features,
    )


def _lightgbm_node(node: dict[str, Any]) -> tuple[Split, Any, Any] | float:
    if node.get("leaf_coeff"):
        raise NoTrees("its leaves are linear models. Fit it without linear_tree")
    if "leaf_value" in node:
        return float(node["leaf_value"])
    feature, threshold = node["split_feature"], node["threshold"]
    if node["decision_type"] == "==":
        members = frozenset(map(int, str(threshold).split("||")))
        split = Split(feature, members=members, least_zero=math.nextafter(-1, 0))
        return split, node["right_child"], node["left_child"]
    threshold = math.inf if threshold >= _LIGHTGBM_INFINITY else threshold
    # A column that had no missing values in training takes one for 0.
    missing_right = threshold < 0 if node["missing_type"] == "None" else not node["default_left"]
    zero = 0 if node["missing_type"] == "Zero" else None
    split = Split(feature, threshold, missing_right, also_missing=zero)
    return split, node["left_child"], node["right_child"]


def from_catboost(model: Any, reading: Reading) -> Forest:
    check_two_classes(len(model.classes_))
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        dump = json.loads(path.read_bytes())
    scale, (bias, *more) = dump["scale_and_bias"]
    if more:
        raise NoTrees("it has several outputs. Fit it with the loss Logloss")
    splits = _CatBoostSplits(model, dump["features_info"])

    def read_linked(node: dict[str, Any]) -> tuple[Split, Any, Any] | float:
        if "split" not in node:
            return float(node["value"])
        return splits.of(node["split"], None), node["left"], node["right"]

    trees = [flattened(root, read_linked) for root in dump.get("trees", ())]
    for at, tree in enumerate(dump.get("oblivious_trees", ())):
        levels = [splits.of(split, (at, bit)) for bit, split in enumerate(tree["splits"] or ())]
        trees.append(_oblivious_tree(levels, tree["leaf_values"]))

    def output(totals: Scores) -> Any:
        return probability(scale * totals + bias) if len(model.classes_) else scale * totals + bias

    link = link_through(reading, output)
    return Forest(trees, link, features=splits.features, derived=splits.derived)


def _oblivious_tree(levels: list[Split], leaves: list[float]) -> Nodes:
    """Each level has one split, which sets one bit of the leaf's number."""

    def read(node: tuple[int, int]) -> tuple[Split, Any, Any] | float:
        level, leaf = node
        if level == len(levels):
            return leaves[leaf]
        return levels[level], (level + 1, leaf), (level + 1, leaf | 1 << level)

    return flattened((0, 0), read)


class _CatBoostSplits:
    """CatBoost's splits. One on a category goes by hashes and counts, so the model is asked.

    Its answer, a bit of the number of some tree's leaf, becomes a derived feature.
    """

    def __init__(self, model: Any, info: dict[str, Any]) -> None:
        self._model, self._width = model, len(model.feature_names_)
        self._numbers = info.get("float_features", [])
        self._categories = info.get("categorical_features", [])
        first = sum(len(feature["borders"] or ()) for feature in self._numbers)
        first += sum(len(feature.get("values", ())) for feature in self._categories)
        counters = (ctr["elements"] for ctr in info.get("ctrs", ()) for _ in ctr["borders"])
        self._counters = dict(enumerate(counters, first))
        self._features: dict[int, int] = {}
        self._bits: list[tuple[int, int]] = []
        self.derived: list[int] = []

    def of(self, split: dict[str, Any], bit: tuple[int, int] | None) -> Split:
        if split["split_type"] == "FloatFeature":
            number = self._numbers[split["float_feature_index"]]
            missing_right = number["nan_value_treatment"] == "AsTrue"
            border = float(np.float32(split["border"]))
            return Split(number["flat_feature_index"], border, missing_right)
        if bit is None or split["split_type"] not in ("OneHotFeature", "OnlineCtr"):
            raise NoTrees(
                "it splits on more than numbers, and not as symmetric trees on categories"
            )
        if split["split_index"] not in self._features:
            category, *others = self._counters.get(split["split_index"], [split])
            if others:
                raise NoTrees("it combines categories. Fit it with max_ctr_complexity=1")
            self._features[split["split_index"]] = self._width + len(self._bits)
            self._bits.append(bit)
            self.derived.append(
                self._categories[category["cat_feature_index"]]["flat_feature_index"]
            )
        return Split(self._features[split["split_index"]], 0.5)

    def features(self, inputs: Any) -> Any:
        if not self._categories:
            return as_numbers(inputs)
        import catboost

        places = [feature["flat_feature_index"] for feature in self._categories]
        leaves = self._model.calc_leaf_indexes(catboost.Pool(inputs, cat_features=places))
        cells = np.array(inputs, object)
        cells[:, places] = 0
        bits = [leaves[:, tree] >> bit & 1 for tree, bit in self._bits]
        return np.column_stack([cells.astype(np.float64), *bits])


def _dtypes(inputs: Any) -> list[Any]:
    return list(inputs.dtypes) if hasattr(inputs, "iloc") else []


def _coded(inputs: Any, categories: Mapping[int, Any]) -> Any:
    """Inputs as numbers. A category of pandas becomes its place among those of the fit."""
    if not (dtypes := _dtypes(inputs)):
        return as_numbers(inputs)
    columns: list[Cells] = []
    for at, kind in enumerate(dtypes):
        column = inputs.iloc[:, at]
        if hasattr(kind, "categories"):
            codes = column.cat.set_categories(categories.get(at, kind.categories)).cat.codes
            column = codes.where(codes >= 0)
        columns.append(column.to_numpy(np.float64))
    return np.column_stack(columns)
