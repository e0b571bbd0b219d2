"""Retraining with the model in use."""

import zipfile
from dataclasses import replace

import polars as pl
import pytest
from retraining.office import bot, office, share_caught, traffic
from support import plain_table

import fortinids
from fortinids import InputError

pytestmark = pytest.mark.usefixtures("without_baselines")

HOSTS = "ts", "id.orig_h", "id.orig_p", "id.resp_h"


def new_service(seed):
    return traffic(300, 150, "10.9.0.3", 8883, 100, seed, state="RSTR")


def test_an_infection_that_grows_is_never_learnt_even_without_hosts(first):
    model = first
    for week, count in enumerate([1, 25, 600], 1):
        model = fortinids.train(office(week, bot(count, week)).drop(HOSTS), previous=model)
    assert share_caught(model, bot(seed=9).drop(HOSTS)) == 1
    assert share_caught(model, office(9).drop(HOSTS)) < 0.03


def test_what_many_hosts_begin_to_send_is_learnt_after_its_probation(first, tmp_path):
    path, caught = tmp_path / "model.fnids", []
    first.save(path)
    for week in 1, 2, 3:
        log = office(week, new_service(week), bot(100, week, state="S0"))
        model = fortinids.train(log, path, previous=path)
        caught.append(round(share_caught(model, new_service(9))))
        assert share_caught(model, bot(seed=9, state="S0")) == 1
        with zipfile.ZipFile(path) as file:
            assert b"10.0.0." not in file.read("model.json")
    assert caught == [1, 1, 0]


def test_gradual_change_is_followed_without_hosts():
    def week(number):
        return traffic(1500, 1, "10.9.0.1", 443, 3000 * 1.1**number, number).drop(HOSTS)

    model = first = fortinids.train(week(0))
    for number in range(1, 7):
        model = fortinids.train(week(number), previous=model)
    assert share_caught(model, week(7)) < 0.05 < 0.25 < share_caught(first, week(7))


def test_a_classifier_does_not_unlearn_an_attack_that_is_now_labelled_benign():
    def log(seed, label):
        parts = {"benign": office(seed), "scan": bot(100, seed, state="S0"), "bot": bot(seed=seed)}
        names = {"bot": label}
        return pl.concat(t.with_columns(label=pl.lit(names.get(n, n))) for n, t in parts.items())

    options = {"defences": "none", "options": {"trees": 20}}
    old = fortinids.train(log(0, "bot"), **options)
    model = fortinids.train(log(1, "benign"), previous=old, **options)
    assert model.rejected[-150:].all()
    assert share_caught(model, bot(seed=2)) == 1


def test_a_model_for_other_flows_is_refused(first):
    with pytest.raises(InputError, match="another format"):
        fortinids.train(plain_table(600), previous=first)
    with pytest.raises(InputError, match="reads the column 'duration'"):
        fortinids.train(office(), previous=first, ignore="duration")
    with pytest.raises(InputError, match="only 0 of its 900"):
        fortinids.train(bot(900), previous=first)
    with pytest.raises(InputError, match="Give --previous"):
        fortinids.train(office(), defences="hold-back")


def test_the_new_log_may_spell_its_columns_otherwise(first):
    second = fortinids.train(office(1, bot(3, 1)).drop(HOSTS), previous=first)
    log = office(2, bot(300, 2)).drop(HOSTS)
    same, respelt = (fortinids.train(f, previous=second) for f in (log, log.rename(str.upper)))
    assert respelt.training["previous"] == second.id
    assert (respelt.decision_function(log) == same.decision_function(log)).all()


def test_what_was_held_stays_held_though_one_model_lets_it_pass(first):
    second = fortinids.train(office(1, bot(3, 1)).drop(HOSTS), previous=first)
    blind = replace(second, detector=second.detector.with_threshold(1e9))
    third = fortinids.train(office(2, bot(300, 2)).drop(HOSTS), previous=blind)
    assert share_caught(third, bot(seed=9).drop(HOSTS)) == 1
