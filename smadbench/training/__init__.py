"""Estimators: their training data, their trained models, and how they are run."""

from smadbench.training.context import Example, Training
from smadbench.training.model import Model

__all__ = ["Example", "Model", "Training"]
