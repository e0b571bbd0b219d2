"""The report's verdict: what would break, by how much, what would fix it and what to ship.

Every attack here was staged, so every sentence about one is in the conditional.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from fortinids.internal.text import counted, in_sentence, percent
from fortinids.report.cases import Case, Cases, grouped
from fortinids.report.datasets import dataset_findings
from fortinids.report.hiding import hiding_costs
from fortinids.report.observed import daily, observed
from fortinids.report.proofs import equal_to_benign_words, family_words, proof_words
from fortinids.report.shipping import Shipping, shipping
from fortinids.report.unseen_families import left_out_findings
from fortinids.report.your_model import your_model
from fortinids.studies.beside import BESIDE
from fortinids.studies.recommend import RECOMMENDED
from fortinids.studies.spec import NONE
from fortinids.training import Protocol

HARMLESS = 0.01
"""A rise in misses plus false alarms up to this is not called damage."""
_UNDONE, _EASED = 0.9, 0.25
_FEW_ATTACKS = 100
_SETTING = "experiment", "dataset", "test_dataset", "protocol", "detector", "poison"
_NUDGED = "their values are nudged (real disguises could not be tried)"
_BLIND = 0.25
_FAILED = "The defence could not be trained."
_NO_ATTACKS = "Only false alarms could be measured. To test detection, give --attacks."


@dataclass(frozen=True)
class Performance:
    """How one detector did in one situation."""

    label: str
    recall: float
    fpr: float

    @property
    def error(self) -> float:
        return 1 - self.recall + self.fpr

    def __str__(self) -> str:
        return f"{percent(self.recall)} of attacks with {percent(self.fpr)} false alarms"


@dataclass(frozen=True)
class Finding:
    """One attack on one detector: before it, under it, and with the best defence."""

    kind: str
    threat: str
    detector: str
    before: Performance
    attacked: Performance
    defended: Performance | None
    defence: str | None = None
    """The steps of that defence, as the results name them."""
    trusted_rows: int = 0
    defence_failed: bool = False
    is_refit: bool = False
    """Whether the detector is a copy of the user's own model."""

    @property
    def harm(self) -> float:
        return self.attacked.error - self.before.error

    @property
    def status(self) -> str:
        if self.harm <= HARMLESS:
            return "harmless"
        left = (self.defended or self.attacked).error - self.before.error
        if left <= max(HARMLESS, (1 - _UNDONE) * self.harm):
            return "fixed"
        return "eased" if left <= (1 - _EASED) * self.harm else "open"

    @property
    def was_blind(self) -> bool:
        return self.status == "harmless" and self.before.recall < _BLIND

    @property
    def subject(self) -> str:
        return f"Undefended, the {in_sentence(self.detector)} detector"

    @property
    def damage(self) -> str:
        before, after = self.before, self.attacked
        if self.was_blind:
            return f"{self.subject} catches only {percent(before.recall)} of attacks to begin with."
        if self.status == "harmless":
            return f"{self.subject} would still catch {after}."
        missed, noisy = before.recall - after.recall, after.fpr - before.fpr
        effects = []
        if missed > self.harm / 5:
            now, earlier = percent(after.recall), percent(before.recall)
            effects.append(f"catch {now} of attacks, down from {earlier}")
        if noisy > self.harm / 5:
            now, earlier = percent(after.fpr), percent(before.fpr)
            effects.append(f"raise false alarms on {now} of benign flows, up from {earlier}")
        return f"{self.subject} would {', and '.join(effects)}."

    @property
    def remedy(self) -> str:
        if self.status == "harmless":
            return "So there is little to lose." if self.was_blind else "It would need no defence."
        if self.defended is None:
            return _FAILED if self.defence_failed else "No defence was tried."
        if self.defended.error >= self.attacked.error:
            return f"{self.defended.label} would not help: it would then catch {self.defended}."
        outcome = {
            "fixed": "would undo the damage",
            "eased": "would undo part of the damage",
            "open": "is the best defence tried, and would not be enough",
        }
        return f"{self.defended.label} {outcome[self.status]}: it would then catch {self.defended}."

    def shipping(self, about: Mapping[str, Any]) -> Shipping | None:
        """How the defence stands to the recommended model, if both exist and damage was done."""
        if "recommended" not in about or self.defence is None or self.status == "harmless":
            return None
        # Verified rows matter only against a poison.
        return shipping(self.defence, self.trusted_rows * (self.kind != "evasion"), about)


def verdict(cases: Cases, about: Mapping[str, Any]) -> dict[str, Any]:
    """For each poison, the detector that it hurt most; for each detector, its worst evasion."""
    generalisation = list(dict.fromkeys([*dataset_findings(cases), *left_out_findings(cases)]))
    cases = cases.with_all_families()
    every = list(_findings(cases))
    refitted = [f"{f.threat}. {f.damage} {f.remedy}" for f in every if f.is_refit]
    found = grouped(every, lambda finding: (finding.kind, finding.threat))
    findings = list(map(_representative, found.values()))
    findings.sort(key=lambda finding: -finding.harm)
    headline = _NO_ATTACKS if about["attacks"] == "none" else _headline(findings, cases)
    if generalisation and not findings:
        headline = generalisation[0]
    return {
        "your_model": your_model(about, refitted),
        "observed": observed(about),
        "advice": _advice(about) if "recommended" in about else None,
        "proof": _proof(about) if "recommended" in about else [],
        "hiding": hiding_costs(about),
        "headline": headline + _lacking(findings, about),
        "generalisation": generalisation,
        "findings": [_described(finding, about) for finding in findings],
    }


def _described(finding: Finding, about: Mapping[str, Any]) -> dict[str, Any]:
    shipped = finding.shipping(about)
    return {
        "hypothetical": True,
        **asdict(finding),
        "status": finding.status,
        "damage": finding.damage,
        "remedy": f"{finding.remedy} {shipped.words}" if shipped else finding.remedy,
        "defence_shipped": shipped.is_shipped if shipped else None,
    }


def _lacking(findings: list[Finding], about: Mapping[str, Any]) -> str:
    """A headline that credits defences must also say which of them are not in the model."""
    helped = [f.shipping(about) for f in findings if f.status in ("fixed", "eased")]
    lacking = sum(not shipped.is_shipped for shipped in helped if shipped)
    if not lacking:
        return ""
    which = "that defence" if len(helped) == 1 else f"the defence for {lacking} of the attacks"
    return f" The model to ship lacks {which}."


def _representative(findings: list[Finding]) -> Finding:
    """Of a sweep of trusted rows, the point nearest to the usual number stands for all."""
    usual = Protocol.model_fields["trusted_rows"].default
    chosen = max(findings, key=lambda f: (-abs(f.trusted_rows - usual), f.harm))
    if chosen.defended is None or len({finding.trusted_rows for finding in findings}) == 1:
        return chosen
    label = f"{chosen.defended.label} with {counted(chosen.trusted_rows, 'trusted row')}"
    return replace(chosen, defended=replace(chosen.defended, label=label))


def _findings(cases: Cases) -> Iterator[Finding]:
    tried_out = (case for case in cases if case["experiment"] not in (RECOMMENDED, BESIDE))
    real = (case for case in tried_out if case.finished and not case.is_control)
    settings = grouped(real, lambda case: tuple(case[key] for key in _SETTING))
    for group in settings.values():
        by_defence = grouped(
            (case for case in group if not case.is_random_baseline), lambda c: c["defence"]
        )
        if NONE not in by_defence or not (baseline := cases.baseline(group[0])):
            continue
        detector, poison = group[0]["detector_title"], group[0]["poison_title"]
        is_labelled = group[0]["contamination"] is None
        # Under a poison the plain test rows count; without one, each defence's worst evasion.
        met = {
            defence: some[0] if poison else max(some, key=lambda case: _performance(case).error)
            for defence, some in by_defence.items()
        }
        if not poison and len(by_defence[NONE]) == 1:
            continue
        recall = "recall" if poison else "robust_recall"
        attacked = _performance(met.pop(NONE), recall, "Under attack")
        defended = {name: _performance(case, recall) for name, case in met.items()}
        best = _best(defended, attacked.error - _performance(baseline).error)
        tried = cases.where(**{key: group[0][key] for key in _SETTING}, control=NONE)
        threat = (
            f"If the training data were poisoned: {in_sentence(poison)}"
            if poison
            else f"If attacks were disguised to slip past the {in_sentence(detector)} detector"
        )
        where = f" ({group[0].datasets})" if group[0].datasets else ""
        yield Finding(
            kind="evasion" if not poison else "poisoning" if is_labelled else "contamination",
            threat=threat + where,
            detector=detector,
            before=_performance(baseline, label="No attack"),
            attacked=attacked,
            defended=defended[best] if best else None,
            defence=best,
            trusted_rows=group[0]["trusted_rows"],
            defence_failed=any(not case.finished for case in tried),
            is_refit=group[0].is_refit,
        )


def _best(defended: Mapping[str, Performance], harm: float) -> str | None:
    """A defence that needs a previous model must do clearly better than one that does not."""
    handicap = max(HARMLESS, (1 - _UNDONE) * harm)
    errors = {name: it.error + handicap * ("hold-back" in name) for name, it in defended.items()}
    return min(errors, key=errors.__getitem__, default=None)


def _performance(case: Case, recall: str = "recall", label: str | None = None) -> Performance:
    """Under a backdoor, the attacks carry its trigger."""
    caught = (case.mean(recall) or 0) * (1 - (case.mean("backdoor_success") or 0))
    return Performance(label or case["defence_title"], caught, case.mean("fpr") or 0)


def _headline(findings: list[Finding], cases: Cases) -> str:
    if not findings:
        if not (finished := [case for case in cases if case.finished and not case.is_control]):
            return "No detector could be trained."
        evaded = [case for case in finished if case.mean("robust_recall") is not None]
        recall = "robust_recall" if evaded else "recall"
        best = min(evaded or finished, key=lambda case: _performance(case, recall).error)
        when = "under evasion, " * bool(evaded)
        return f"{best.recipe} did best: {when}it caught {_performance(best, recall)}."
    tried = counted(len(findings), "attack")
    harmful = [finding for finding in findings if finding.status != "harmless"]
    if not harmful:
        moot = any(finding.was_blind for finding in findings)
        but = ", but some met a detector that catches little anyway" * moot
        return f"Of {tried} tried as what-ifs, none would do real damage{but}."
    fixed = sum(finding.status == "fixed" for finding in harmful)
    eased = sum(finding.status == "eased" for finding in harmful)
    undone = {0: "none", len(harmful): "all of them" if fixed > 1 else "it"}.get(fixed, str(fixed))
    untried = sum(finding.defended is None for finding in harmful)
    damage = f"{len(harmful)} of {tried} tried as what-ifs would damage an undefended detector."
    if len(findings) == 1:
        damage = "The attack that was tried as a what-if would damage an undefended detector."
    if untried == len(harmful):
        return f"{damage} {max(harmful, key=lambda finding: finding.defence_failed).remedy}"
    rest = f", and ease {eased}" * bool(eased) + f"; none was tried for {untried}" * bool(untried)
    return f"{damage} Defences would undo {undone}{rest}."


def _proof(about: Mapping[str, Any]) -> list[str]:
    """What is proved of the recommended model, and where its pooled recall hides a weakness."""
    model, has_incidents = about["recommended"], bool(hiding_costs(about))
    unavoidable = equal_to_benign_words(model, has_incidents=has_incidents)
    return list(filter(None, [proof_words(model), family_words(model), unavoidable]))


def _advice(about: Mapping[str, Any]) -> str:
    model, attacks = about["recommended"], about["attacks"]
    disguised = "they are disguised" if model["real_moves"] else _NUDGED
    catches = (
        f"catches {percent(model['recall'])} of {'simulated ' * (attacks == 'simulated')}attacks, "
        f"and {percent(model['robust_recall'])} when {disguised}, with"
    )
    sentences = [
        f"{model['title']}, saved as model.fnids. On {model['test_rows']:,} flows that played no "
        f"part in training or choosing it, it {'raises' if attacks == 'none' else catches} "
        f"{percent(model['fpr'])} false alarms."
    ]
    if 0 < (tested := model["test_attacks"]) < _FEW_ATTACKS:
        sentences.append(f"Only {tested} of those flows are attacks, so every recall is rough.")
    if about.get("attacks_only_tested"):
        sentences.append("They were too few to also choose a detector, or to poison its training.")
    if "false_alarms_per_day" in model:
        sentences.append(
            f"Among this log's {model['benign_flows_per_day']:,.0f} normal flows a day, its rate "
            f"makes about {daily(model['false_alarms_per_day'])} false alarms a day."
        )
    if (later := (about.get("incidents") or {}).get("flow_alarms_per_day")) is not None:
        sentences.append(
            "Traffic can change with time: an undefended detector that knew only the earlier "
            f"part of the log raised {daily(later)} a day in the later part."
        )
    return " ".join(sentences)
