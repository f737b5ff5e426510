"""Published language models: text in front of the C++ engine, and OpenAI's API in front of that."""

from .model import LanguageModel
from .streams import Completion, Piece, TextStream

__all__ = ["Completion", "LanguageModel", "Piece", "TextStream"]
