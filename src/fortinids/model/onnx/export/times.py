"""Timestamps as ONNX operators, which know nothing of dates and can only split text."""

import numpy as np

from fortinids.model.onnx.export.graph import Graph

_EPOCH = r"\d{1,19}(\.\d+)?"
_ISO_8601 = r"\d{4}-[01]\d-[0-3]\d[T ][012]\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?"
_SMALLER_UNITS = 1e11, 1e14, 1e17  # As in `flows.times`, the size of an epoch tells its unit.


def microseconds(graph: Graph, stamps: str) -> str:
    """The time since 1970, as float64, of each epoch or ISO 8601 stamp. Other text gives NaN."""
    op, result = graph.op, np.float64(np.nan)
    forms = (_EPOCH, "0", _from_epochs), (_ISO_8601, "1970-01-01T00:00:00", _from_iso_8601)
    for pattern, example, read in forms:
        # Casting a text that is no number would end the whole run.
        matches = op("RegexFullMatch", stamps, pattern=pattern)
        times = read(graph, op("Where", matches, stamps, _text(example)))
        result = op("Where", matches, times, result)  # type: ignore[assignment]
    return op("Round", result)


def _from_epochs(graph: Graph, stamps: str) -> str:
    op, epochs = graph.op, graph.cast(stamps, np.float64)
    thousands = op("GreaterOrEqual", epochs, np.array(_SMALLER_UNITS))
    unit = graph.reshape(graph.reduce("ReduceSum", graph.cast(thousands, np.int64), 1), -1, 1)
    return op("Mul", epochs, op("Gather", np.array([1e6, 1e3, 1, 1e-3]), unit))


def _from_iso_8601(graph: Graph, stamps: str) -> str:
    op = graph.op
    stem, after_t = _split(graph, stamps, "T", 2)
    date, after_space = _split(graph, stem, " ", 2)
    clock, _ = _split(graph, op("StringConcat", after_t, after_space), "Z", 2)
    clock, east = _split(graph, clock, "+", 2)
    clock, west = _split(graph, clock, "-", 2)

    year, month, day = _numbers(graph, date, "-")
    hour, minute, second = _numbers(graph, clock, ":")
    hours = _weighted(graph, (_days(graph, year, month, day), 24), (hour, 1))
    offsets = (_offset_minutes(graph, east), -1), (_offset_minutes(graph, west), 1)
    minutes = _weighted(graph, (hours, 60), (minute, 1), *offsets)
    return _weighted(graph, (minutes, 60e6), (second, 1e6))


def _days(graph: Graph, year: str, month: str, day: str) -> str:
    """The days since 1970. Years are counted from March, so that a leap day comes last."""
    is_early = graph.cast(graph.op("Less", month, np.float64(3)), np.float64)
    year = graph.op("Sub", year, is_early)
    month = _weighted(graph, (month, 1), (is_early, 12))
    # From March on, each five months have 153 days.
    before_month = _quotient(
        graph, graph.op("Sub", _weighted(graph, (month, 153)), np.float64(457)), 5
    )
    leap_days = [(_quotient(graph, year, n), sign) for n, sign in ((4, 1), (100, -1), (400, 1))]
    days = _weighted(graph, (year, 365), *leap_days, (before_month, 1), (day, 1))
    return graph.op("Sub", days, np.float64(719_469))


def _offset_minutes(graph: Graph, zone: str) -> str:
    """Of such as "0530" or "05:30", or of an empty text."""
    digits = graph.op("StringConcat", *_split(graph, zone, ":", 2))
    number = graph.cast(graph.op("StringConcat", _text("0"), digits), np.float64)
    return _weighted(graph, (number, 1), (_quotient(graph, number, 100), 60 - 100))


def _numbers(graph: Graph, text: str, delimiter: str) -> list[str]:
    return [graph.cast(part, np.float64) for part in _split(graph, text, delimiter, 3)]


def _split(graph: Graph, text: str, delimiter: str, count: int) -> list[str]:
    """The first few parts of each text. Those that it lacks are empty."""
    padded = graph.op("StringConcat", graph.reshape(text, -1), _text(delimiter * count))
    parts, _ = graph.op_with_outputs(2, "StringSplit", padded, delimiter=delimiter)
    return [graph.column(parts, at) for at in range(count)]


def _weighted(graph: Graph, *terms: tuple[str, float]) -> str:
    return graph.op("Sum", *(graph.op("Mul", value, np.float64(by)) for value, by in terms))


def _quotient(graph: Graph, value: str, divisor: int) -> str:
    return graph.op("Floor", graph.op("Div", value, np.float64(divisor)))


def _text(value: str) -> np.ndarray:
    return np.array(value, object)
