"""Each verb's job as a user of pandas, LightGBM, PyOD or cleanlab would write it.

Usage: python benchmarks/peers.py JOB FLOWS FOLDER
"""

import sys

import numpy as np
import pandas as pd

IDENTITY = ["Flow ID", "Src IP", "Src Port", "Dst IP", "Timestamp"]


def read(flows):
    table = pd.read_csv(flows)
    x = table.drop(columns=[*IDENTITY, "Label"]).replace([np.inf, -np.inf], np.nan).to_numpy()
    return table, x, (table["Label"] != "BENIGN").to_numpy()


def inspect(flows, folder):
    table = pd.read_csv(flows)
    features = table.drop(columns=[*IDENTITY, "Label"])
    return table["Label"].value_counts(), features.duplicated().sum(), np.isinf(features).sum()


def train(flows, folder):
    import lightgbm

    _, x, y = read(flows)
    booster = lightgbm.train({"objective": "binary", "verbosity": -1}, lightgbm.Dataset(x, y))
    booster.save_model(f"{folder}/peer.txt")


def train_unlabelled(flows, folder):
    import joblib
    from pyod.models.iforest import IForest

    joblib.dump(IForest(random_state=0).fit(np.nan_to_num(read(flows)[1])), f"{folder}/peer.pkl")


def score(flows, folder):
    import lightgbm

    table, x, _ = read(flows)
    scores = lightgbm.Booster(model_file=f"{folder}/peer.txt").predict(x)
    scored = table[IDENTITY].assign(score=scores, alert=(scores > 0.5) * 1)
    scored.to_csv(f"{folder}/peer.csv", index_label="row")


def evaluate(flows, folder):
    import lightgbm
    from sklearn import metrics

    table, x, y = read(flows)
    scores = lightgbm.Booster(model_file=f"{folder}/peer.txt").predict(x)
    areas = metrics.roc_auc_score(y, scores), metrics.average_precision_score(y, scores)
    return (
        areas,
        metrics.confusion_matrix(y, scores > 0.5),
        pd.Series(scores > 0.5).groupby(table["Label"]).mean(),
    )


def clean(flows, folder):
    from cleanlab.filter import find_label_issues
    from lightgbm import LGBMClassifier
    from sklearn.model_selection import cross_val_predict

    table, x, y = read(flows)
    chances = cross_val_predict(LGBMClassifier(verbose=-1), x, y, cv=5, method="predict_proba")
    wrong = find_label_issues(y.astype(int), chances, n_jobs=1)
    table[~wrong].to_csv(f"{folder}/peer.csv", index=False)
    table[wrong].to_csv(f"{folder}/peer.removed.csv", index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
