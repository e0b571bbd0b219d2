"""A trained model and its file."""

from fortinids.model.encoder import Encoder
from fortinids.model.model import Model

__all__ = ["Encoder", "Model"]
