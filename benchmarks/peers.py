"""Each verb's job as a user of polars, LightGBM, scikit-learn or cleanlab would write it.

Usage: python benchmarks/peers.py JOB FLOWS FOLDER
"""

import sys

import numpy as np
import polars as pl

IDENTITY = ["Flow ID", "Src IP", "Src Port", "Dst IP", "Timestamp"]


def read(flows):
    table = pl.read_csv(flows)
    x = table.drop(*IDENTITY, "Label").cast(pl.Float32).to_numpy(order="c", writable=True)
    x[~np.isfinite(x)] = 0
    return table, x, (table["Label"] != "BENIGN").to_numpy()


def inspect(flows, folder):
    table = pl.read_csv(flows)
    features = table.drop(*IDENTITY, "Label")
    infinite = features.select(pl.col(pl.Float64).is_infinite().sum())
    return table["Label"].value_counts(), features.hash_rows().n_unique(), infinite


def train(flows, folder):
    import lightgbm

    _, x, y = read(flows)
    booster = lightgbm.train({"objective": "binary", "verbosity": -1}, lightgbm.Dataset(x, y))
    booster.save_model(f"{folder}/peer.txt")


def train_unlabelled(flows, folder):
    """Distances to four samples of 1,024 rows, and a threshold from held-out rows."""
    from sklearn.metrics import pairwise_distances_argmin_min
    from sklearn.preprocessing import MinMaxScaler

    x, rng = read(flows)[1], np.random.default_rng(0)
    scaler = MinMaxScaler().fit(np.arcsinh([x.min(axis=0), x.max(axis=0)]))
    drawn = rng.permutation(len(x))[: 4096 + min(len(x) // 5, 20_000)]
    points = scaler.transform(np.arcsinh(x[drawn]))
    samples, held_out = np.split(points[:4096], 4), points[4096:]
    scores = np.mean([pairwise_distances_argmin_min(held_out, s)[1] for s in samples], axis=0)
    threshold = np.quantile(scores, 0.99)
    np.savez(f"{folder}/peer.npz", samples, scaler.min_, scaler.scale_, threshold)


def score(flows, folder):
    import lightgbm

    table, x, _ = read(flows)
    scores = lightgbm.Booster(model_file=f"{folder}/peer.txt").predict(x)
    scored = table[IDENTITY].with_columns(score=scores, alert=(scores > 0.5) * 1)
    scored.with_row_index("row").write_csv(f"{folder}/peer.csv")


def evaluate(flows, folder):
    import lightgbm
    from sklearn import metrics

    table, x, y = read(flows)
    scores = lightgbm.Booster(model_file=f"{folder}/peer.txt").predict(x)
    areas = metrics.roc_auc_score(y, scores), metrics.average_precision_score(y, scores)
    by_family = table[["Label"]].with_columns(alert=scores > 0.5).group_by("Label").mean()
    return areas, metrics.confusion_matrix(y, scores > 0.5), by_family


def clean(flows, folder):
    """cleanlab with label repair's own budget: two folds of 40 trees, on at most 100,000 rows."""
    from cleanlab.filter import find_label_issues
    from lightgbm import LGBMClassifier

    table, x, y = read(flows)
    model = LGBMClassifier(n_estimators=40, learning_rate=0.25, max_bin=127, verbose=-1)
    first, second = np.array_split(np.random.default_rng(0).permutation(len(x)), 2)
    probabilities = np.zeros((len(x), 2))
    for fold, others in (first, second[:50_000]), (second, first[:50_000]):
        probabilities[fold] = model.fit(x[others], y[others]).predict_proba(x[fold])
    wrong = find_label_issues(y.astype(int), probabilities, n_jobs=1)
    table.filter(~wrong).write_csv(f"{folder}/peer.csv")
    table.filter(wrong).write_csv(f"{folder}/peer.removed.csv")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
