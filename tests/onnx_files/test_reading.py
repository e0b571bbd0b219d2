"""Someone else's ONNX model is read as it was meant, or refused with a remedy that works."""

import cloudpickle
import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC, OneClassSVM

import fortinids
from fortinids import Fitted, InputError
from fortinids.model.loading import as_model

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

FAMILY = np.arange(90) % 3
IS_ATTACK = FAMILY > 0
X = (np.random.default_rng(0).normal(4, 1, (90, 3)) + 3 * np.eye(3)[FAMILY]).astype(np.float32)
FLOWS = pl.DataFrame(X, schema=["a", "b", "c"])
LOGITS = X @ [-2, 1, 1]
WEIGHTS = """float[3,1] w = {-2, 1, 1}, float[3,2] w2 = {0, -2, 0, 1, 0, 1}, float one = {1},
    float cut = {0.9}, int64 first = {0}, int64 second = {1}, int64[1] axis = {1},
    int64[2] single = {1, 3}, int64[2] flat = {-1, 3}, int64[1] zero = {0}"""


@pytest.fixture
def graph(tmp_path):
    """Write a graph from ONNX's own notation. Its weights give the `LOGITS`."""

    def write(body, outputs="float[N,M] y", inputs="float[N,3] x", **metadata):
        header = '<ir_version: 9, opset_import: ["": 18]>'
        model = onnx.parser.parse_model(
            f"{header} g ({inputs}) => ({outputs}) <{WEIGHTS}> {{{body}}}"
        )
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return write


@pytest.fixture
def converted(tmp_path):
    skl2onnx = pytest.importorskip("skl2onnx")

    def write(estimator, example=X[:1], **options):
        opsets = {"": 17, "ai.onnx.ml": 3}
        model = skl2onnx.to_onnx(estimator, example, target_opset=opsets, options=options or None)
        onnx.save(model, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return write


def scores(model, flows=FLOWS, **stated):
    return fortinids.score(Fitted(model, **stated), flows)["score"].to_numpy()


def alerts(model, flows=FLOWS, **stated):
    return fortinids.score(Fitted(model, **stated), flows)["alert"].to_numpy() == 1


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_`")  # skl2onnx reads them from an SVC.
@pytest.mark.parametrize("names", [(0, 1, 1), (-1, 1, 1), ("Normal", "dos", "scan")])
@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (SVC(), {}),
        (SVC(decision_function_shape="ovo"), {}),
        (LinearSVC(), {}),
        (LogisticRegression(), {"raw_scores": True}),
        (GradientBoostingClassifier(n_estimators=3), {"raw_scores": True}),
    ],
)
def test_a_classifier_with_margins_alerts_as_its_original(estimator, options, names, converted):
    estimator.fit(X, np.take(names, FAMILY))
    assert np.array_equal(alerts(converted(estimator, **options)), estimator.predict(X) != names[0])


@pytest.mark.parametrize("names", [(0, 1, 1), ("benign", "attack", "attack"), ("normal", "a", "z")])
@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (LogisticRegression(), {}),
        (GaussianNB(), {"zipmap": False}),
        (RandomForestClassifier(3), {"zipmap": False, "output_class_labels": True}),
        (RandomForestClassifier(3), {"zipmap": "columns"}),
    ],
)
def test_probabilities_are_those_of_the_original(estimator, options, names, converted):
    estimator.fit(X, np.take(names, FAMILY))
    benign = estimator.predict_proba(X)[:, list(estimator.classes_).index(names[0])]
    assert_close(scores(converted(estimator, **options)), 1 - benign)


@pytest.mark.parametrize("options", [{}, {"zipmap": False}])
@pytest.mark.parametrize("names", [("legitimate", "malicious"), ("zebra", "horse"), (2, 1)])
def test_labels_of_unknown_meaning_are_never_guessed(names, options, converted):
    estimator = LogisticRegression().fit(X, np.take(names, IS_ATTACK))
    path, expected = converted(estimator, **options), estimator.predict(X) == names[1]
    assert np.array_equal(alerts(path, benign_class=names[0]), expected)
    if names[0] == "legitimate":
        assert np.array_equal(alerts(path), expected)
    else:
        with pytest.raises(InputError, match="--benign-class"):
            alerts(path)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (IsolationForest(n_estimators=1, random_state=0), {}),
        (IsolationForest(n_estimators=1, random_state=0), {"score_samples": True}),
        (OneClassSVM(nu=0.1), {}),
    ],
)
def test_an_outlier_detector_is_not_inverted(estimator, options, converted):
    path, normality = (
        converted(estimator.fit(X[~IS_ATTACK]), **options),
        estimator.decision_function(X),
    )
    assert_close(scores(path), -normality)
    is_clear = np.abs(normality) > 1e-4
    assert np.array_equal(alerts(path)[is_clear], normality[is_clear] < 0)


def test_regressors_and_clusters_must_be_explained(converted):
    with pytest.raises(InputError, match="--model-output"):
        scores(converted(GaussianMixture(2, random_state=0).fit(X)))
    regressor = LinearRegression().fit(X, IS_ATTACK)
    with pytest.raises(InputError, match="--model-output"):
        scores(path := converted(regressor))
    assert np.array_equal(alerts(path, output="score", threshold=0.5), regressor.predict(X) > 0.5)


def test_a_pipeline_gets_its_columns_by_name_with_their_text_and_gaps(converted):
    flows = FLOWS.select(
        pl.when(pl.col("b") < 6).then("b").alias("Flow Bytes/s"),
        proto=pl.Series(np.take(["TCP", "udp", "Icmp"], FAMILY)),
        packets=pl.col("c").floor(),
    )
    frame = pytest.importorskip("pandas").DataFrame({c.name: c.to_numpy() for c in flows})
    parts = [("n", SimpleImputer(), ["Flow Bytes/s"]), ("c", OneHotEncoder(), ["proto"])]
    pipeline = make_pipeline(
        ColumnTransformer(parts, remainder="passthrough"), LogisticRegression()
    )
    path = converted(pipeline.fit(frame, IS_ATTACK.astype(int)), frame)
    assert_close(scores(path, flows[:, ::-1]), pipeline.predict_proba(frame)[:, 1])


@pytest.mark.parametrize("name", ["y", "scores", "variable", "probabilities", "label"])
def test_the_name_of_an_output_says_nothing(name, graph):
    path = graph(f"z = MatMul(x, w)  {name} = Sigmoid(z)", f"float[N,1] {name}")
    assert_close(scores(path), expit(LOGITS))
    with pytest.raises(InputError, match="--model-output"):
        scores(graph(f"{name} = ReduceL2(x, axis)", f"float[N,1] {name}"))


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, w)",
        "y = Gemm(x, w2)",
        "z = MatMul(x, w2)  y = Softmax(z)",
        "z = MatMul(x, w2)  y = LogSoftmax(z)",
        "z = MatMul(x, w2)  p = Softmax(z)  y = Log(p)",
        "z = MatMul(x, w2)  p = Softmax(z)  y = Gather<axis = 1>(p, second)",
        "z = MatMul(x, w)  p = Sigmoid(z)  q = Sub(one, p)  y = Concat<axis = 1>(q, p)",
        "l = Log(x)  e = Exp(l)  z = MatMul(e, w)  y = Sigmoid(z)",  # NaN for negative inputs.
    ],
)
def test_the_last_operators_say_what_an_output_is(body, graph):
    assert_close(scores(graph(body)), expit(LOGITS))


@pytest.mark.parametrize(
    "body",
    [
        "z = MatMul(x, w)  y = Tanh(z)",
        "z = MatMul(x, w)  y = Neg(z)",
        "z = MatMul(x, w)  p = Sigmoid(z)  y = Log(p)",
        "z = MatMul(x, w)  p = Sigmoid(z)  y = Sub(one, p)",
        "z = MatMul(x, w2)  p = Softmax(z)  y = Gather<axis = 1>(p, first)",
        "y = Sigmoid(x)",
    ],
)
def test_any_other_ending_is_refused(body, graph):
    with pytest.raises(InputError, match="--model-output"):
        scores(graph(body))


def test_an_option_overrules_metadata_which_overrules_structure(graph):
    stated = {"model_output": "normality", "threshold": "1.5", "feature_names": "['c', 'b', 'a']"}
    path = graph("y = MatMul(x, w)", **stated)
    assert np.array_equal(alerts(path), X[:, ::-1] @ [-2, 1, 1] < 1.5)
    assert np.array_equal(
        alerts(path, output="score", threshold=2, columns=list("abc")), LOGITS > 2
    )
    assert_close(scores(graph("y = Gemm(x, w2)", classes="attack,benign")), expit(-LOGITS))
    with pytest.raises(InputError, match=r"metadata of .*threshold"):
        scores(graph("y = MatMul(x, w)", threshold="high"))


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [("Greater(y, cut)", expit(LOGITS) > 0.9), ("Greater(cut, y)", expit(LOGITS) < 0.9)],
)
def test_a_graphs_own_verdict_gives_its_threshold_and_direction(comparison, expected, graph):
    body = f"z = MatMul(x, w)  y = Sigmoid(z)  alert = {comparison}"
    path = graph(body, "float[N,1] y, bool[N,1] alert")
    assert np.array_equal(alerts(path), expected)
    assert scores(path)[expected].min() > scores(path)[~expected].max()


def test_a_verdict_that_cannot_be_followed_is_not_ignored(graph):
    both = "float[N,1] y, bool[N,1] alert"
    path = graph("y = MatMul(x, w)  p = Sigmoid(y)  alert = Greater(p, cut)", both)
    with pytest.raises(InputError, match=r"--threshold.*--output-name"):
        alerts(path)
    for remedy in {"threshold": 0.9}, {"output_name": "alert"}:
        assert np.array_equal(alerts(path, **remedy), expit(LOGITS) > 0.9)


def test_metadata_names_numbered_labels(graph):
    path = graph("z = Gemm(x, w2)  y = ArgMax<axis = 1>(z)", "int64[N,1] y", classes="dos,normal")
    assert np.array_equal(alerts(path), LOGITS <= 0)


def test_labels_of_plus_and_minus_one_may_mark_outliers_or_attacks(graph):
    path = graph("y = MatMul(x, w)  s = Sign(y)  l = Cast<to = 7>(s)", "float[N,1] y, int64[N,1] l")
    with pytest.raises(InputError, match="--benign-class"):
        alerts(path)
    assert np.array_equal(alerts(path, benign_class=1), LOGITS < 0)
    assert np.array_equal(alerts(path, benign_class=-1), LOGITS > 0)


def test_of_several_outputs_one_must_be_named(graph, cli, tmp_path):
    both = "float[N,1] z, float[N,1] y"
    assert_close(scores(graph("z = MatMul(x, w)  y = Sigmoid(z)", both)), expit(LOGITS))
    path = graph("z = ReduceL2(x, axis)  y = MatMul(x, w)", both)
    FLOWS.write_csv(tmp_path / "f.csv")
    command = "score", path, tmp_path / "f.csv", "-o", tmp_path / "s.csv"
    assert "--output-name" in cli(*command).err
    assert "has no output 'x'" in cli(*command, "--output-name=x").err
    assert cli(*command, "--output-name=y").status == 0
    assert_close(pl.read_csv(tmp_path / "s.csv")["score"], expit(LOGITS))


@pytest.mark.parametrize(
    ("inputs", "rows"),
    [
        ("float[1,3] x", "r = Identity(x)"),
        ("float[7,3] x", "r = Identity(x)"),
        ("float[1,3] x", "r = Reshape(x, single)"),
        ("float[1,3] x", "m = ReduceMax(x, zero)  z = Sub(m, x)  r = Add(z, x)"),
        ("float[N,1,3] x", "r = Reshape(x, flat)"),
        ("float[3] x", "r = Reshape(x, flat)"),
        ("double[N,M] x", "r = Cast<to = 1>(x)"),
        ("float[N,1] c, float[N,1] a, float[N,1] b", "r = Concat<axis = 1>(a, b, c)"),
    ],
)
def test_any_shape_of_input_gives_each_flow_its_own_score(inputs, rows, graph):
    path = graph(f"{rows}  l = MatMul(r, w)  y = Sigmoid(l)", inputs=inputs)
    assert_close(scores(path), expit(LOGITS))
    copy = cloudpickle.loads(cloudpickle.dumps(as_model(path, FLOWS.head(1))))
    assert_close(copy.decision_function(FLOWS), expit(LOGITS))


def test_a_graph_with_no_step_for_gaps_gets_zeros_and_says_so(graph, caplog):
    flows = pl.DataFrame({"a": [None, np.inf, 1e300], "b": 1.0, "c": 0.0})
    assert_close(scores(graph("z = MatMul(x, w)  y = Sigmoid(z)"), flows), expit([1, 1, -np.inf]))
    assert caplog.text.count("gets 0 for them") == 1


def test_a_column_may_be_repeated(graph, tmp_path):
    flows, expected = tmp_path / "f.csv", expit(X[:, 1] - X[:, 0])
    flows.write_text("a,b,a\n" + "".join(f"{a},{b},{a}\n" for a, b, _ in X))
    body = "z = MatMul(x, w)  y = Sigmoid(z)"
    assert_close(scores(graph(body), flows), expected)
    assert_close(scores(graph(body), columns=["a", "b", "a"]), expected)
    for copy in "a", "a.1", "a_1":
        assert_close(scores(graph(body, feature_names=f"a,b,{copy}"), flows), expected)
    flows.write_text("a,b,a\n" + "".join(f"{a},{b},{c}\n" for a, b, c in X))
    with pytest.raises(InputError, match="different columns that are all called 'a'"):
        scores(graph(body), flows)


def test_columns_are_asked_for_when_unclear(graph):
    with pytest.raises(InputError, match="--columns"):
        scores(graph("y = MatMul(x, w)"), FLOWS.with_columns(d=pl.col("a") * 2))


def with_weights_in(location, path):
    model = onnx.load(path)
    weights = model.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=str(location))
    (folder := path.parent / "model").mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_weights_come_from_beside_the_model_and_from_nowhere_else(graph, tmp_path, monkeypatch):
    plain, weights = graph("y = MatMul(x, w)"), np.float32([-2, 1, 1]).tobytes()
    (tmp_path / "m.data").write_bytes(weights)
    monkeypatch.chdir(tmp_path)
    path = with_weights_in("m.data", plain)
    with pytest.raises(InputError, match=r"'m\.data', which is not beside it"):
        scores(path)
    (path.parent / "m.data").write_bytes(weights)
    assert_close(scores(path), expit(LOGITS))
    before = as_model(path, FLOWS).id
    (path.parent / "m.data").write_bytes(weights[::-1])
    assert as_model(path, FLOWS).id != before
    (path.parent / "link").symlink_to(tmp_path / "m.data")
    for location in "../m.data", tmp_path / "m.data", "link":
        with pytest.raises(InputError, match="outside its folder"):
            scores(with_weights_in(location, plain))


@pytest.mark.parametrize("body", ["z = Neg(y)  y = Identity(z)", "y = Unheard(x)", "y = Sub(x)"])
def test_a_damaged_graph_is_refused(body, graph):
    with pytest.raises(InputError, match="cannot be read as ONNX"):
        scores(graph(body))


@pytest.mark.parametrize("content", [b"", b"junk", b"a,b,c\n1,2,3\n"])
def test_another_file_is_refused(content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match="cannot be read as ONNX"):
        scores(tmp_path / "m.onnx")
