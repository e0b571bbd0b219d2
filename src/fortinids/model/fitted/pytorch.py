"""A PyTorch module, on whichever device and in whichever precision it is."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import GradientEdge

from fortinids.model.fitted.output import Output, OutputKind, Reading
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

    takes_any_array = True

    def __init__(self, module: torch.nn.Module) -> None:
        self.module, self.title = module, type(module).__name__

    def run(self, inputs: Any) -> Any:
        with self._evaluating(), torch.no_grad():
            batches = self._tensor(inputs).split(_BATCH_ROWS)
            return torch.cat([self._forward(batch) for batch in batches])

    def output(self, inputs: Any) -> Output:
        with self._recording():
            values = self._forward(self._tensor(inputs).clone().requires_grad_().clone())
        is_autoencoder = values.shape[1] == np.shape(inputs)[1] > 2
        return Output(None if is_autoencoder else _ENDINGS.get(_last_operation(values)[0]))

    def gradient_function(self, reading: Reading, inputs: Any) -> Callable[[Any], Any] | None:
        gradient = functools.partial(self._gradient, reading)
        try:
            return gradient if reading.kind != "label" and gradient(inputs).any() else None
        except RuntimeError:  # Something in it, such as `detach`, cuts the output from the input.
            return None

    def _gradient(self, reading: Reading, inputs: Any) -> torch.Tensor:
        """That of the log odds, since a probability rounds to 1 where the network is sure."""
        gradients = []
        with self._recording():
            for batch in self._tensor(inputs).split(_BATCH_ROWS):
                leaf = batch.clone().requires_grad_()
                values: Any = self._forward(leaf.clone())  # The module may work in place.
                weights = _weights(values.detach(), reading)
                name, operation = _last_operation(values)
                if _ENDINGS.get(name) == "probability":
                    values = GradientEdge(*operation.next_functions[0])
                    weights = weights.reshape_as(operation._saved_result).to(
                        operation._saved_result
                    )
                gradients.append(torch.autograd.grad([values], leaf, [weights])[0])
        return torch.cat(gradients)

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

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """The same with autograd on, whatever mode the caller is in."""
        # cuDNN refuses the gradient of a recurrent layer that is not training.
        is_recurrent = any(isinstance(part, torch.nn.RNNBase) for part in self.module.modules())
        plain = torch.backends.cudnn.flags(enabled=False) if is_recurrent else nullcontext()
        with self._evaluating(), plain, torch.inference_mode(False), torch.enable_grad():
            yield


def _last_operation(values: torch.Tensor) -> tuple[str, Any]:
    """The name and the node of what computed a tensor, apart from changes of shape and type."""
    node, name = values.grad_fn, ""
    while node and (name := node.name().partition("Backward")[0]).startswith(_RESHAPING):
        node = node.next_functions[0][0]
    return name, node


def _weights(values: torch.Tensor, reading: Reading) -> torch.Tensor:
    """How much each output adds to the log odds of an attack. A side's likeliest counts most."""
    signs = torch.as_tensor(reading.signs).to(values)
    if len(signs) <= 2:
        return signs.expand_as(values)
    logits = values.float()
    logits = logits.clamp(min=1e-38).log() if reading.kind == "probability" else logits
    attack, benign = (logits.masked_fill(signs == s, -torch.inf).softmax(1) for s in (-1, 1))
    return (attack - benign).to(values)
