"""What a model file holds, as data and in words."""

from collections.abc import Mapping
from typing import Any

from fortinids.flows.dialects import DIALECTS
from fortinids.internal.text import counted, duration, percent
from fortinids.io.model_files import holds_onnx
from fortinids.io.outputs import PathLike
from fortinids.model.baseline import DAY_SECONDS
from fortinids.model.file import reading, unpack
from fortinids.model.model import Model

_MOST_NAMES = 12


def describe_model(given: Model | PathLike) -> dict[str, Any]:
    """A model's detector, inputs and training as plain data, and of a file also its format."""
    if isinstance(given, Model):
        return _described(given)
    about: dict[str, Any] = {"format_version": "ONNX", "written_by": "fortinids export"}
    if not holds_onnx(given):
        with reading(given):
            manifest, _ = unpack(given)
        about = {"format_version": manifest.format_version, "written_by": manifest.written_by}
    return {"files": [str(given)], **about, **_described(Model.load(given))}


def _described(model: Model) -> dict[str, Any]:
    detector, baseline = model.detector, model.baseline
    return {
        "model": model.id,
        "detector": detector.title,
        "is_classifier": detector.needs_labels,
        "options": detector.get_params(),
        "threshold": model.threshold,
        "dialect": model.schema.dialect,
        "units": model.schema.units,
        "features": [*model.schema.numbers, *model.schema.categories],
        "families": list(model.families.names) if model.families else [],
        "training": model.training,
        "baseline_days": baseline.days if baseline else None,
        "finds_patterns": model.patterns is not None,
    }


def model_facts(found: Mapping[str, Any]) -> dict[str, list[str]]:
    """Headings, each with its lines, for what `describe_model` found in a file."""
    training, days = dict(found["training"]), found["baseline_days"]
    kind = "a classifier" if found["is_classifier"] else "an anomaly detector"
    rate = training.pop("false_alarms", None)
    budget = f", set for {percent(rate)} false alarms" if isinstance(rate, float) else ""
    training.pop("detector", None)
    left_out = training.pop("left_out", None)
    lines = {
        "Model": [f"{found['model']}, in format {found['format_version']} ({found['written_by']})"],
        "Detector": [f"{found['detector']}, {kind}"],
        "Options": [", ".join(f"{name} {value}" for name, value in found["options"].items())],
        "Defences": [_in_words(training.pop("defences", None))],
        "Threshold": [f"{found['threshold']:.4g}{budget}"],
        "Reads": [", ".join(filter(None, [DIALECTS[found["dialect"]].title, found["units"]]))],
        "Features": [f"{counted(len(found['features']), 'column')}: {_some(found['features'])}"],
        "Left out": [_some(list(left_out)) if isinstance(left_out, dict) else ""],
        "Attack families": [_some(found["families"])],
        "Finds incidents": [
            *([f"by hosts, against {duration(days * DAY_SECONDS)} of traffic"] if days else []),
            *["by new patterns"] * found["finds_patterns"],
            "by the alerts of flows",
        ],
        "Training": [
            f"{name.replace('_', ' ')}: {_in_words(value)}"
            for name, value in training.items()
            if value or name == "seed"
        ],
    }
    return {heading: some if any(some) else ["none"] for heading, some in lines.items()}


def _in_words(value: object) -> str:
    match value:
        case None:
            return ""
        case bool() | str():
            return str(value)
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4g}"
        case dict():
            return _some([f"{name} {_in_words(each)}" for name, each in value.items()])
        case list() | tuple():
            return _some(list(map(_in_words, value)))
    return str(value)


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {rest:,} more" * (rest > 0)
