"""Writing the folder of a study or an audit: report, summary, results and model."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fortinids.flows import Flows
from fortinids.flows.inspection import describe
from fortinids.report import build_report
from fortinids.studies.datasets import Data, Pair
from fortinids.studies.flow_map import flow_map
from fortinids.studies.folder import MODEL, REPORT, RESULTS, SUMMARY
from fortinids.studies.run import Run
from fortinids.studies.store import FORMAT_VERSION, versions


def publish(
    run: Run,
    results: pl.DataFrame,
    flows: Flows,
    test: Flows | None,
    extra: Mapping[str, Any] | None = None,
    model: bytes | None = None,
) -> dict[str, Any]:
    """Write a run's outputs, and return its summary.

    `flows` and `test` are the user's own, as they came. `extra` holds more entries for the summary.
    """
    about = {
        "format_version": FORMAT_VERSION,
        "title": run.spec.title,
        "seeds": list(range(run.seed, run.seed + run.spec.seeds)),
        "simulated": False,
        "attacks": "labelled",
        "trusted": 0,
        "data": _describe_flows(flows),
        "test": _describe_test(test, flows) if test else None,
        "datasets": {},
        "versions": versions(),
        **(extra or {}),
    }
    if run.spec.map:
        about["map"] = flow_map(flows, run.seed)
    report = build_report(results, about, run.spec, run.spec_text)
    summary = about | {"verdict": report.verdict, "files": sorted(report.files)}
    table = io.BytesIO()
    results.write_parquet(table, metadata={"format_version": str(FORMAT_VERSION)})
    contents = report.files | ({MODEL: model} if model else {})
    contents |= {
        REPORT: report.page.encode(),
        RESULTS: table.getvalue(),
        SUMMARY: json.dumps(summary, indent=1, allow_nan=False).encode(),
    }
    run.folder.publish(contents)
    return summary


def describe_datasets(pairs: Mapping[Pair, Data]) -> dict[str, Any]:
    """For each named dataset that was trained on, its `data` and its `tests` on separate flows."""
    described: dict[str, Any] = {}
    for (trained, tested), data in pairs.items():
        if trained is None:
            continue
        if trained not in described:
            described[trained] = {"data": _describe_flows(data.training), "tests": {}}
        if data.test:
            described[trained]["tests"][tested] = _describe_test(data.test, data.training)
    return described


def _describe_flows(flows: Flows) -> dict[str, Any]:
    data = describe(flows)
    return data | {"files": _without_common_folder(data["files"])}


def _describe_test(test: Flows, training: Flows) -> dict[str, Any]:
    """A test row that equals a training row in every feature tests nothing new."""
    seen = training.features.hash_rows().implode()
    repeats = test.features.select(training.features.columns).hash_rows().is_in(seen)
    files = _without_common_folder(test.account.files)
    return {"files": files, "rows": len(test), "in_training": int(repeats.sum())}


def _without_common_folder(files: Sequence[str]) -> list[str]:
    """A report gets forwarded, and need not show where its author keeps their files."""
    start = os.path.commonprefix(list(files)).rfind(os.sep) + 1  # noqa: RUF071
    return [name[start:] for name in files]
