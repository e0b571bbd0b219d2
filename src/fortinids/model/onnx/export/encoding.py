"""The encoder as ONNX operators: from the columns of a file to encoded rows."""

import re
import unicodedata

import numpy as np

from fortinids.flows.dialects import DIALECTS
from fortinids.model.model import Model
from fortinids.model.onnx.export.columns import Columns
from fortinids.model.onnx.export.graph import Graph

# The patterns are in RE2's syntax, and match the cells that `flows.cells.as_word` takes for equal.
_SPACES = r"[\s\pZ]*"
_NO_VALUE = r"(|-|\(empty\)|NaN)"


def encoded(graph: Graph, model: Model) -> str:
    """Add an input for each column, and the operators that work out `encoder.transform`."""
    encoder, columns, parts = model.encoder, Columns(graph, model), []
    if encoder.numbers:
        numbers = graph.op("Concat", *map(columns.number, encoder.numbers), axis=1)
        stand_ins = np.array(list(encoder.numbers.values()), np.float32)
        parts.append(_filled(graph, numbers, stand_ins, DIALECTS[model.schema.dialect].unset))
    for name, values in encoder.categories.items():
        text = columns.text(name)
        if encoder.width(name):
            one_hot = _one_hot(graph, text, values, encoder.others)
            ranks = encoder.ranks(name)[: len(values) + encoder.others, None]
            parts.append(graph.op("MatMul", one_hot, ranks) if name in encoder.ranked else one_hot)
    return graph.op("Concat", *parts, axis=1)


def _filled(graph: Graph, numbers: str, stand_ins: np.ndarray, unset: float) -> str:
    """Finite numbers. NaN is an empty cell, to which some dialects give the value `unset`."""
    op = graph.op
    if not np.isnan(unset):
        numbers = op("Where", op("IsNaN", numbers), np.float32(unset), numbers)
    return op("Where", op("Less", op("Abs", numbers), np.float32(np.inf)), numbers, stand_ins)


def _one_hot(graph: Graph, text: str, values: tuple[str, ...], others: bool) -> str:
    """A column for each of the `values`, and with `others` one for any other."""
    op, patterns = graph.op, list(map(_spellings, values))
    # A value's code counts from 1, and an unlisted one has 0.
    codes = np.array([*range(1, len(values) + 1), *[0] * others], np.float32)

    def one_hot(distinct: str) -> str:
        def matching(*choices: str) -> str:
            pattern = f"{_SPACES}({'|'.join(choices)}){_SPACES}"
            return op("RegexFullMatch", distinct, pattern=pattern)

        # One pattern for each bit of the code is far quicker than one for each value.
        bits = []
        for bit in (2**place for place in range(len(values).bit_length())):
            is_set = matching(*(each for code, each in enumerate(patterns, 1) if code & bit))
            bits.append(op("Where", is_set, np.float32(bit), np.float32(0)))
        is_coded = op("Equal", op("Sum", np.float32(0), *bits), codes)
        return graph.cast(op("And", is_coded, op("Not", matching(_NO_VALUE))), np.float32)

    return graph.by_distinct_text(one_hot, text)


def _spellings(value: str) -> str:
    """A pattern for the cells that are read as `value`. No cell matches those of two values."""
    forms = dict.fromkeys([value, unicodedata.normalize("NFD", value)])
    literal = f"(?i:{'|'.join(map(_escaped, forms))})"
    # The reader drops one dot from the end, so a value that has one was spelt with two.
    pattern = literal + (r"\." if value.endswith(".") or not value else r"\.?")
    if re.fullmatch(r"-?\d+", value):
        pattern += rf"|{literal}[.,]0+"
    elif re.fullmatch(r"-?\d+\.\d+", value):
        is_whole = re.fullmatch(r".*\.0+", value)
        pattern = literal + r"\." if is_whole else f"{pattern}|{value.replace('.', ',')}"
    return rf"{pattern}|'\s*{literal}\.?" if value.startswith(tuple("=+@-")) else pattern


def _escaped(text: str) -> str:
    def escaped(letter: str) -> str:
        is_plain = letter.isascii() and letter.isalnum()
        return letter if is_plain else r"\p{Zs}" if letter == " " else f"\\x{{{ord(letter):x}}}"

    return "".join(map(escaped, text))
