"""Ways to train a network: `fit`, the perceptron rule, and choosing a structure by validation."""

from .divergence import TrainingDiverged
from .history import History
from .loop import fit
from .schedules import cosine_decay, exponential_decay, inverse_decay, step_decay, warm_up
from .scoring import accuracy, confusion_matrix, predict

__all__ = [
    "History",
    "TrainingDiverged",
    "accuracy",
    "confusion_matrix",
    "cosine_decay",
    "exponential_decay",
    "fit",
    "inverse_decay",
    "predict",
    "step_decay",
    "warm_up",
]
