"""A PyTorch module, on whichever device and in whichever precision it is."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from fortinids.model.fitted.output import Output, OutputKind
from fortinids.model.fitted.predictor import Predictor, as_array

_BATCH_ROWS = 4096
_RESHAPING = ("Squeeze", "Unsqueeze", "View", "UnsafeView", "Reshape", "ToCopy", "Clone", "Alias")
# The last operation says what the numbers are. The softmax of log-probabilities is the same again.
_ENDINGS: dict[str, OutputKind] = {
    "Sigmoid": "probability",
    "Softmax": "probability",
    "LogSoftmax": "logit",
    "Addmm": "logit",
    "Mm": "logit",
}


class TorchPredictor(Predictor):
    """A module that takes one tensor of shape (rows, columns), and returns one."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module, self.title = module, type(module).__name__

    def run(self, inputs: Any) -> Any:
        with self._evaluating(), torch.no_grad():
            batches = self._tensor(inputs).split(_BATCH_ROWS)
            return torch.cat([self._forward(batch) for batch in batches])

    def output(self, inputs: Any) -> Output:
        with self._evaluating(), torch.inference_mode(False), torch.enable_grad():
            values = self._forward(self._tensor(inputs)[:2].clone().requires_grad_())
        step, name = values.grad_fn, ""
        while step and (name := step.name().partition("Backward")[0]).startswith(_RESHAPING):
            step = step.next_functions[0][0]
        is_autoencoder = values.shape[1] == np.shape(inputs)[1] > 2
        return Output(None if is_autoencoder else _ENDINGS.get(name))

    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        values = self.module(batch)
        if not isinstance(values, torch.Tensor):
            raise TypeError(
                f"it returns a {type(values).__name__}: wrap it in a module that returns one tensor"
            )
        return values.reshape(len(batch), -1)

    def _tensor(self, inputs: Any) -> torch.Tensor:
        weights = itertools.chain(self.module.parameters(), self.module.buffers())
        like = next((weight for weight in weights if weight.is_floating_point()), torch.zeros(0))
        if not isinstance(inputs, torch.Tensor):
            inputs = np.require(as_array(inputs), requirements="W")
        return torch.as_tensor(inputs).to(like).contiguous()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Without dropout or batch statistics. Each part then goes back to the mode that it had."""
        training = [part for part in self.module.modules() if part.training]
        try:
            for part in training:
                part.training = False
            yield
        finally:
            for part in training:
                part.training = True
