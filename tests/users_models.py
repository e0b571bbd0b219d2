"""Models as their users fit them, each with its own way to score a pandas frame."""

import functools
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
import torch
import xgboost
from pyod.models.pca import PCA
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fortinids
from fortinids.model.fitted import Fitted

WHOLE = ["Flow Duration", "Total Fwd Packet", "Fwd Packet Length Max", "Protocol"]
COMPLETE = [*WHOLE, "Fwd Packet Length Mean", "Flow IAT Mean"]
GAPPED = [*COMPLETE, "Flow Bytes/s"]
MIXED = [*GAPPED, "Service"]
# Enough for the format to be known, and for the moves.
KEPT = [
    "Src IP", "Dst IP", *GAPPED, "Total Bwd packets", "Total Length of Fwd Packet",
    "Total Length of Bwd Packet", "Fwd IAT Total", "Flow Packets/s", "Label",
]  # fmt: skip


def simulated(rows, seed):
    """Flows with missing numbers, and with a column of text that has gaps and tells something."""
    table = fortinids.simulate(rows, seed=seed)
    frame = pd.DataFrame({column.name: column.to_numpy() for column in table})
    rng, is_attack = np.random.default_rng(seed), frame["Label"] != "BENIGN"
    services = np.array(["DNS", "HTTP", "Mail", "SSH", "irc", np.nan], object)
    return (
        frame[KEPT]
        .replace(np.inf, np.nan)
        .assign(
            **{
                "Flow Bytes/s": lambda f: f["Flow Bytes/s"].mask(rng.random(rows) < 0.3 * is_attack)
            },
            Service=pd.Series(services[rng.integers(4, size=rows) + 2 * is_attack], dtype="str"),
        )
    )


TRAIN, TEST = simulated(600, 100), simulated(300, 101)
TEST.loc[::50, "Service"] = "never seen"
Y = (TRAIN["Label"] != "BENIGN").astype(int)
SERVICES = pd.CategoricalDtype(sorted(TRAIN["Service"].dropna().unique()))


class Case(NamedTuple):
    model: Any
    scores: Callable[[pd.DataFrame], Any]
    """The model's own, turned so that they rise with suspicion."""
    alerts: Callable[[pd.DataFrame], Any] | None = None
    """Its own verdicts, if it has any but a score over one half."""
    flows: pd.DataFrame = TEST


CASES, TREES, NETWORKS = {}, [], []


def case(*groups):
    def register(make):
        CASES[make.__name__] = functools.cache(make)
        for group in groups:
            group.append(make.__name__)

    return register


def classifier(estimator, columns, y=Y, prepare=lambda frame: frame):
    estimator.fit(prepare(TRAIN)[columns], y)
    benign = list(estimator.classes_).index("BENIGN" if y.dtype != int else 0)
    return Case(estimator, lambda f: 1 - estimator.predict_proba(prepare(f)[columns])[:, benign])


def with_categories(frame):
    known = frame["Service"].where(frame["Service"].isin(SERVICES.categories))
    return frame.assign(Service=known.astype(SERVICES))


def encoding(**options):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler()), GAPPED[4:]),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["Service", "Protocol"]),
        ("passthrough", WHOLE[:3]),
        **options,
    )


def quick_xgboost(**options):
    return xgboost.XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1, **options)


def quick_lightgbm(**options):
    small = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1, "num_leaves": 8}
    return lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1, **small | options)


def quick_catboost(**options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return catboost.CatBoostClassifier(iterations=8, depth=3, **quiet | options)


@case(TREES)
def forest_of_families():
    return classifier(ensemble.RandomForestClassifier(5, random_state=0), GAPPED, TRAIN["Label"])


@case(TREES)
def forest_on_dummies():
    names = pd.get_dummies(TRAIN[MIXED]).columns

    def with_dummies(frame):
        return pd.get_dummies(frame[MIXED]).reindex(columns=names, fill_value=False)

    forest = ensemble.ExtraTreesClassifier(5, max_depth=6, random_state=0)
    return classifier(forest, names, prepare=with_dummies)


@case(TREES)
def tree_whose_benign_class_is_second():
    names = Y.map({0: "BENIGN", 1: "ATTACK"})
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [5]}, cv=2)
    return classifier(search, GAPPED, names)


@case(TREES)
def gradient_boosting_after_a_logarithm():
    steps = SimpleImputer(), pre.FunctionTransformer(np.log1p), SelectKBest(k=5)
    boosted = ensemble.GradientBoostingClassifier(n_estimators=5, loss="exponential")
    return classifier(make_pipeline(*steps, boosted), GAPPED)


@case(TREES)
def histogram_boosting_with_categories():
    boosted = ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features=["Service"])
    return classifier(boosted, MIXED)


@case(TREES)
def adaboost_after_quantiles():
    steps = pre.QuantileTransformer(n_quantiles=20), ensemble.AdaBoostClassifier(n_estimators=5)
    return classifier(make_pipeline(*steps), COMPLETE)


@case(TREES)
def isolation_forest():
    forest = ensemble.IsolationForest(n_estimators=5, max_features=0.7, random_state=0)
    forest.fit(TRAIN[COMPLETE][Y == 0])
    return Case(
        forest,
        lambda frame: -forest.score_samples(frame[COMPLETE]),
        lambda frame: forest.predict(frame[COMPLETE]) == -1,
    )


@case(TREES)
def xgboost_pipeline_fitted_on_the_whole_table():
    return classifier(make_pipeline(encoding(), quick_xgboost()), list(TRAIN))


@case(TREES)
def xgboost_on_a_sparse_matrix():
    return classifier(make_pipeline(encoding(sparse_threshold=1), quick_xgboost()), MIXED)


@case(TREES)
def xgboost_on_float32():
    def narrowed(frame):
        return frame.astype(dict.fromkeys(GAPPED, np.float32))

    pipeline = make_pipeline(encoding(), quick_xgboost(missing=0))
    return classifier(pipeline, MIXED, prepare=narrowed)._replace(flows=narrowed(TEST))


@case(TREES)
def xgboost_with_categories_stopped_early():
    model, x = quick_xgboost(enable_categorical=True), with_categories(TRAIN)[MIXED]
    model.set_params(early_stopping_rounds=1).fit(x, Y, eval_set=[(x, 1 - Y)], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return Case(model, lambda frame: model.predict_proba(with_categories(frame)[MIXED])[:, 1])


@case(TREES)
def xgboost_booster_with_dropout():
    settings = {"objective": "binary:logistic", "booster": "dart", "rate_drop": 0.5, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(TRAIN[GAPPED].to_numpy(), Y), 5)
    return Case(
        Fitted(booster, columns=GAPPED),
        lambda frame: booster.predict(xgboost.DMatrix(frame[GAPPED].to_numpy())),
    )


@case(TREES)
def lightgbm_with_categories():
    return classifier(quick_lightgbm(), MIXED, prepare=with_categories)


@case(TREES)
def lightgbm_pipeline_with_zero_as_missing():
    codes = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((codes, ["Service"]), remainder=pre.MinMaxScaler())
    return classifier(make_pipeline(columns, quick_lightgbm(zero_as_missing=True)), MIXED)


@case(TREES)
def lightgbm_booster_with_numbers_as_categories():
    rows = lightgbm.Dataset(TRAIN[GAPPED], Y, categorical_feature=WHOLE[1::2])
    settings = {"objective": "binary", "sigmoid": 2, "min_data_per_group": 5, "verbose": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, rows, 5)
    return Case(booster, lambda frame: booster.predict(frame[GAPPED]))


@case(TREES)
def catboost_with_categories():
    def filled(frame):
        return frame.fillna({"Service": "none"})

    model = quick_catboost(cat_features=["Service"], max_ctr_complexity=1, nan_mode="Max")
    found = classifier(model, MIXED[1::3] + MIXED[-2:-1], prepare=filled)
    return found._replace(flows=filled(TEST))


@case(TREES)
def catboost_grown_by_leaf():
    model = quick_catboost(grow_policy="Lossguide", boost_from_average=True)
    found = classifier(make_pipeline(pre.RobustScaler(), model), GAPPED)
    model.set_probability_threshold(0.7)
    return found._replace(alerts=lambda frame: found.model.predict(frame[GAPPED]))


@case()
def xgboost_of_families():
    codes = pd.Series(pre.LabelEncoder().fit_transform(TRAIN["Label"]))
    found = classifier(quick_xgboost().set_params(n_estimators=2), GAPPED, codes)
    return found._replace(model=Fitted(found.model, benign_class=0))


@case()
def support_vectors():
    model = make_pipeline(encoding(), pre.MaxAbsScaler(), LinearSVC()).fit(TRAIN[MIXED], Y)
    return Case(
        model, lambda f: model.decision_function(f[MIXED]), lambda f: model.predict(f[MIXED])
    )


@case()
def regression_with_a_threshold():
    inner = make_pipeline(pre.StandardScaler(), LogisticRegression())
    found = classifier(FixedThresholdClassifier(inner, threshold=0.3), COMPLETE)
    return found._replace(alerts=lambda frame: found.model.predict(frame[COMPLETE]))


@case()
def pyod():
    model = PCA().fit(TRAIN[COMPLETE][Y == 0].to_numpy())
    return Case(
        Fitted(model, columns=COMPLETE),
        lambda frame: model.decision_function(frame[COMPLETE].to_numpy()),
        lambda frame: model.predict(frame[COMPLETE].to_numpy()),
    )


@case()
def function_of_a_frame():
    def rule(frame):
        return 1 / (1 + frame["Flow IAT Mean"] / 1000) * (frame["Service"] != "DNS")

    return Case(rule, rule)


def trained_network(inputs, outputs=2, ending=()):
    torch.manual_seed(0)
    layers = torch.nn.Linear(inputs.shape[1], 16), torch.nn.BatchNorm1d(16), torch.nn.ReLU()
    network = torch.nn.Sequential(*layers, torch.nn.Dropout(0.1), torch.nn.Linear(16, outputs))
    x, y = torch.tensor(inputs, dtype=torch.float32), torch.tensor(Y.to_numpy())
    for _ in range(100):
        logits = torch.nn.functional.pad(network(x), (2 - outputs, 0))
        weights = list(network.parameters())
        slopes = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, y), weights)
        for weight, slope in zip(weights, slopes, strict=True):
            weight.data -= 0.5 * slope
    return network.extend(torch.nn.Sequential(*ending))


def evaluated(network, inputs):
    dtype = next(network.parameters()).dtype
    try:
        return network.eval()(torch.tensor(inputs, dtype=dtype)).detach().double()
    finally:
        network.train()


@case(NETWORKS)
def network_after_a_scaler():
    scaler = pre.StandardScaler().fit(TRAIN[COMPLETE])
    network = trained_network(scaler.transform(TRAIN[COMPLETE]))
    return Case(
        Fitted(network, preprocess=scaler),
        lambda frame: evaluated(network, scaler.transform(frame[COMPLETE])).softmax(1)[:, 1],
    )


@case(NETWORKS)
def network_in_float64_with_a_sigmoid():
    def prepare(frame):
        return np.arcsinh(frame[GAPPED].fillna(0).to_numpy()) / 10

    network = trained_network(prepare(TRAIN), 1, [torch.nn.Sigmoid(), torch.nn.Flatten(0)]).double()
    return Case(
        Fitted(network, columns=GAPPED, preprocess=prepare),
        lambda frame: evaluated(network, prepare(frame)),
    )


@case(NETWORKS)
def function_with_a_gradient():
    scaler = make_pipeline(pre.FunctionTransformer(np.arcsinh), pre.StandardScaler())
    model = LogisticRegression().fit(scaler.fit_transform(TRAIN[COMPLETE]), Y)
    given = Fitted(
        lambda x: x @ model.coef_[0] + model.intercept_,
        preprocess=scaler,
        output="logit",
        gradient=lambda x: np.tile(model.coef_, (len(x), 1)),
    )
    return Case(given, lambda frame: model.predict_proba(scaler.transform(frame[COMPLETE]))[:, 1])


FOLDER = tempfile.TemporaryDirectory()


def in_onnx(estimator, columns, y=Y):
    """Its own scores are those of ONNX Runtime, with an input for each column."""

    def narrowed(frame):
        return frame.astype({n: np.float32 for n in columns if n != "Service"}).fillna(
            {"Service": ""}
        )

    def scores(frame):
        inputs = zip(session.get_inputs(), narrowed(frame)[columns].items(), strict=True)
        feed = {given.name: column.to_numpy()[:, None] for given, (_, column) in inputs}
        return [sum(row.values()) - row[benign] for row in session.run(None, feed)[1]]

    example, benign = narrowed(TRAIN)[columns], 0 if y is Y else "BENIGN"
    graph = skl2onnx.to_onnx(estimator.fit(example, y), example[:1]).SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    with tempfile.NamedTemporaryFile(dir=FOLDER.name, suffix=".onnx", delete=False) as file:
        file.write(graph)
    return Case(Fitted(file.name), scores)


@case(TREES)
def onnx_forest_of_families():
    columns = make_column_transformer(("passthrough", COMPLETE))
    forest = ensemble.RandomForestClassifier(5, random_state=0)
    return in_onnx(make_pipeline(columns, forest), COMPLETE, TRAIN["Label"])


@case(TREES)
def onnx_boosting_after_scalers_and_encoders():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), pre.StandardScaler()), GAPPED[4:]),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["Service"]),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["Protocol"]),
        (pre.MinMaxScaler(), WHOLE[:3]),
    )
    boosted = ensemble.GradientBoostingClassifier(n_estimators=8, max_features=3, random_state=0)
    return in_onnx(make_pipeline(columns, boosted), MIXED)


@case(TREES)
def onnx_boosting_with_missing_values():
    boosted = ensemble.HistGradientBoostingClassifier(max_iter=5)
    return in_onnx(make_pipeline(make_column_transformer(("passthrough", GAPPED)), boosted), GAPPED)


@case()
def onnx_forest_after_mixing_columns():
    columns = make_column_transformer((pre.Normalizer(), COMPLETE))
    return in_onnx(make_pipeline(columns, DecisionTreeClassifier(random_state=0)), COMPLETE)
