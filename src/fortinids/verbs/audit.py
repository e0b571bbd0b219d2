"""The audit: break detectors, defend them, and recommend one."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fortinids.flows import Flows, Sources, read_flows
from fortinids.outputs import PathLike
from fortinids.simulation import simulate
from fortinids.studies.grid import expand
from fortinids.studies.recommend import describe_recommended, recommend
from fortinids.studies.runner import Progress
from fortinids.verbs.arguments import checked, listed
from fortinids.verbs.campaign import MODEL, Campaign
from fortinids.verbs.requirements import Requirement
from fortinids.verbs.study import Study

_DEMO_ROWS = 10_000
_DEMO_SEEDS = 2


@dataclass(frozen=True)
class Audit(Study):
    @property
    def model(self) -> Path:
        """The file of the recommended model."""
        return self.folder / MODEL

    @property
    def passed(self) -> bool:
        """Whether the recommended model meets every requirement."""
        return all(check["passed"] for check in self.summary["requirements"])


def audit(
    flows: Sources,
    output: PathLike,
    *,
    require: str | Iterable[str] = (),
    seeds: int | None = None,
    workers: int | None = None,
    label: str | None = None,
    benign: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Train detectors on the flows, poison and evade them, try the defences, and say what to ship.

    `require` holds conditions on the recommended model, such as "robust_recall>=0.95". The other
    arguments are those of `study`, and so are the outputs, with `model.fnids` added.
    """
    requirements = [Requirement.parse(text) for text in listed(require)]
    campaign = Campaign.plan("audit", flows, output, seed=seed, seeds=seeds, workers=workers)
    read = read_flows(flows, label=label, benign=benign, ignore=ignore)
    return _audit(campaign, read, requirements, progress)


def demo(
    output: PathLike = "fortinids-demo",
    *,
    seeds: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Audit simulated traffic of a smart-city network."""
    traffic = simulate(_DEMO_ROWS, seed=abs(checked("seed", seed, int)))
    seeds = _DEMO_SEEDS if seeds is None else seeds
    campaign = Campaign.plan("audit", traffic, output, seed=seed, seeds=seeds, workers=workers)
    flows = read_flows(traffic)
    account = replace(flows.account, files=["simulated smart-city traffic"], simulated=True)
    return _audit(campaign, replace(flows, account=account), [], progress)


def _audit(
    campaign: Campaign, flows: Flows, requirements: list[Requirement], progress: Progress | None
) -> Audit:
    entries = expand(campaign.spec, campaign.seed, flows)
    with campaign.running(flows, progress) as runner:
        outcomes = runner.run([entry.trial for entry in entries], still_to_come=1)
        final = recommend(outcomes)
        results = runner.results([*entries, final])
        recommended = describe_recommended(results)
        checks = [requirement.check(recommended) for requirement in requirements]
        extra = {"recommended": recommended, "requirements": checks}
        model = runner.run([final.trial])[final.trial].model
        return Audit(campaign.folder, results, campaign.publish(flows, results, extra, model))
