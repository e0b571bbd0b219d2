"""Attacks that follow the gradient of a user's network."""

import copy

import numpy as np
import pytest
import torch
from users_models import CASES, COMPLETE, TEST, TRAIN

import fortinids
from fortinids import Fitted, InputError
from fortinids.attacks.evasion import Constraints, Target, ThreatModel, attempt
from fortinids.attacks.evasion.noise import Noise
from fortinids.attacks.evasion.pgd import PGD
from fortinids.detectors.context import Context
from fortinids.features.rows import Rows
from fortinids.flows import read_flows
from fortinids.model.loading import as_model

GIVEN = CASES["network_after_a_scaler"]().model
NETWORK, SCALER = GIVEN.model, GIVEN.preprocess
IS_ATTACK = (TEST["Label"] != "BENIGN").to_numpy()
TEN_STEPS = PGD(eps=0.2, steps=10, step=0.03, restarts=0)


def scores_under(evasion, given):
    """With any change allowed, in the scaler's own standard deviations, as ART has it."""
    model = as_model(given, TEST)
    train, test = (
        Rows.encode(read_flows(table, like=model.schema), model.encoder) for table in (TRAIN, TEST)
    )
    threat = ThreatModel(perturbations="unconstrained")
    constraints = Constraints.learn(train, model.encoder, model.schema, threat)
    constraints.std[: len(COMPLETE)] = SCALER.scale_
    target = Target(model.detector, constraints, train, Context())
    return attempt(evasion, target, test.x, test.y, np.random.default_rng(0)).scores


def accuracy(scores):
    return np.mean((scores > 0.5) == IS_ATTACK)


@pytest.mark.filterwarnings("ignore")
def test_pgd_is_as_strong_as_arts():
    pytest.importorskip("art")
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import PyTorchClassifier

    x = SCALER.transform(TEST[COMPLETE]).astype(np.float32)
    peer = PyTorchClassifier(copy.deepcopy(NETWORK), torch.nn.CrossEntropyLoss(), x.shape[1:], 2)
    attack = ProjectedGradientDescent(
        peer, eps=0.2, eps_step=0.03, max_iter=10, batch_size=len(x), verbose=False
    )
    logits = peer.predict(attack.generate(x, np.eye(2)[IS_ATTACK.astype(int)]))
    ours = accuracy(scores_under(TEN_STEPS, GIVEN))
    assert ours <= np.mean(logits.argmax(axis=1) == IS_ATTACK)
    assert ours < accuracy(scores_under(Noise(eps=0.2), GIVEN)) - 0.1


class Sure(torch.nn.Module):
    """The same verdicts, with probabilities that round to 0 and 1, and so have no gradient."""

    def __init__(self):
        super().__init__()
        self.inner = copy.deepcopy(NETWORK)

    def forward(self, x):
        x += 0  # In place, which autograd forbids on a leaf.
        return (1e4 * self.inner(x)).softmax(dim=1)


@pytest.mark.parametrize(
    ("network", "margin"), [(Sure(), 0), (copy.deepcopy(NETWORK).bfloat16(), 0.03)]
)
def test_neither_certainty_nor_low_precision_masks_the_gradient(network, margin):
    with torch.inference_mode():
        attacked = accuracy(scores_under(TEN_STEPS, Fitted(network, preprocess=SCALER)))
    assert attacked <= accuracy(scores_under(TEN_STEPS, GIVEN)) + margin


def test_moves_follow_the_gradient_and_the_module_is_left_as_it_was():
    network = copy.deepcopy(NETWORK)
    network[3].eval()
    network[0].bias.requires_grad_(False)

    def state():
        weights = [(p.requires_grad, p.grad) for p in network.parameters()]
        values = [value.tolist() for value in network.state_dict().values()]
        return (
            weights,
            values,
            [m.training for m in network.modules()],
            torch.get_rng_state().tolist(),
        )

    before = state()
    evasions = ["moves-gradient", "moves-random"]
    found = fortinids.attack(Fitted(network, preprocess=SCALER), TEST, evasions=evasions)
    assert found.evasions["moves-gradient"] < found.evasions["moves-random"] - 0.1
    assert state() == before


def test_a_module_without_a_gradient_is_a_black_box():
    class Detached(Sure):
        def forward(self, x):
            return self.inner(x.detach())

    assert not as_model(Fitted(Detached(), preprocess=SCALER), TEST).detector.differentiable


@pytest.mark.parametrize(
    ("fault", "message"), [(np.negative, "falls along its gradient"), (np.ravel, "has the shape")]
)
def test_a_wrong_gradient_is_refused(fault, message):
    right = CASES["function_with_a_gradient"]().model
    wrong = Fitted(**vars(right) | {"gradient": lambda x: fault(right.gradient(x))})
    with pytest.raises(InputError, match=message):
        as_model(wrong, TEST)
