"""The boosters' own files, from the command line."""

import pickle

import numpy as np
import polars as pl
import pytest
import torch
from users_models import CASES

SAVED = {
    "model.json": ("xgboost_with_categories_stopped_early", lambda model: model),
    "model.ubj": ("xgboost_with_categories_stopped_early", lambda model: model),
    "model.txt": ("lightgbm_with_categories", lambda model: model.booster_),
    "model.cbm": ("catboost_with_categories", lambda model: model),
}


def saved(name, folder):
    case = CASES[SAVED[name][0]]()
    SAVED[name][1](case.model).save_model(str(folder / name))
    case.flows.to_csv(folder / "flows.csv", index=False)
    return case, folder / name, folder / "flows.csv"


@pytest.mark.parametrize("name", SAVED)
def test_a_file_scores_as_the_model_did(name, cli, tmp_path):
    case, model, flows = saved(name, tmp_path)
    ran = cli("score", model, flows, "--threshold", 0.55)
    assert ran.status == 0, ran.err
    table = pl.read_csv(ran.out.encode())
    np.testing.assert_allclose(table["score"], case.scores(case.flows), rtol=1e-6)
    assert table["alert"].to_list() == (table["score"] > 0.55).to_list()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_that_is_cut_short_is_refused(name, cli, tmp_path):
    _, model, flows = saved(name, tmp_path)
    model.write_bytes(model.read_bytes()[:900])
    assert "Save it again" in cli("evaluate", model, flows).err


def test_a_model_is_not_overwritten_with_its_scores(cli, tmp_path):
    _, model, flows = saved("model.json", tmp_path)
    assert "also an input" in cli("score", model, flows, "-o", model, "--format", "csv").err


@pytest.mark.parametrize("name", ["model.pkl", "model.json", "model.pt", "model.bin"])
def test_a_pickle_is_never_opened(name, cli, tmp_path):
    class Marking:
        def __reduce__(self):
            return (tmp_path / "opened").touch, ()

    save = pickle.dump if name in ("model.pkl", "model.json") else torch.save
    with (tmp_path / name).open("wb") as file:
        save(Marking(), file)
    _, _, flows = saved("model.txt", tmp_path)
    assert "is a pickle" in cli("evaluate", tmp_path / name, flows).err
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize("name", SAVED)
def test_where_only_our_own_file_will_do_it_is_not_called_damaged(name, cli, tmp_path):
    _, model, flows = saved(name, tmp_path)
    for command in (
        ("inspect", model),
        ("export", model, "-o", tmp_path / "out.onnx"),
        ("train", flows, "--previous", model, "-o", tmp_path / "out.fnids"),
    ):
        assert "this needs one from `fortinids train`" in cli(*command).err
