"""Results do not depend on the device. These tests skip on a machine without a GPU."""

import copy
import shutil

import polars as pl
import pytest

import fortinids

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no GPU")


@pytest.fixture(scope="module")
def flows():
    return fortinids.simulate(3000, seed=1)


@pytest.mark.parametrize("detector", ["dae", "dagmm", "neutralad"])
def test_a_model_from_the_gpu_alerts_alike_on_a_cpu(detector, flows, tmp_path):
    import jax

    if jax.default_backend() != "gpu":
        pytest.skip("JAX was installed without CUDA")
    trained = fortinids.train(flows, tmp_path / "model.fnids", detector=detector, defences="none")
    on_gpu = trained.decision_function(flows)
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = fortinids.load(tmp_path / "model.fnids").decision_function(flows)
    assert on_gpu == pytest.approx(on_cpu, rel=1e-3, abs=1e-3)


def test_a_module_on_the_gpu_is_attacked_where_it_is(flows):
    import torch
    from sklearn.preprocessing import StandardScaler

    if not torch.cuda.is_available():
        pytest.skip("PyTorch was installed without CUDA")
    table = flows.select(pl.selectors.contains("Length", "IAT").cast(pl.Float64))
    scaler, y = StandardScaler().fit(table), torch.tensor(flows["Label"] != "BENIGN").long()
    x = torch.tensor(scaler.transform(table)).float()
    torch.manual_seed(0)
    layers = torch.nn.Linear(table.width, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2)
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(x), y).backward()
        optimiser.step()

    moved = copy.deepcopy(network).cuda()
    on_cpu, on_gpu = (
        fortinids.attack(
            fortinids.Fitted(module, preprocess=scaler), flows, evasions="moves-gradient"
        )
        for module in (network, moved)
    )
    assert on_gpu.recall == pytest.approx(on_cpu.recall, abs=0.002)
    assert on_gpu.robust_recall == pytest.approx(on_cpu.robust_recall, abs=0.02)
    assert on_gpu.robust_recall < on_gpu.recall - 0.1
    assert all(weight.is_cuda for weight in moved.parameters())
