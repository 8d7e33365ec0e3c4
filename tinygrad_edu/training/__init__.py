"""Ways to train a network: `fit`, the perceptron rule, and choosing a structure by validation."""

from .divergence import TrainingDiverged
from .fitting import fit
from .history import History
from .multiclass import OneVersusAll, one_versus_all
from .perceptron import PerceptronHistory, train_perceptron
from .schedules import cosine_decay, exponential_decay, inverse_decay, step_decay, warm_up
from .scoring import accuracy, confusion_matrix, predict
from .structure_search import StructureChoice, Trial, choose_structure

__all__ = [
    "History",
    "OneVersusAll",
    "PerceptronHistory",
    "StructureChoice",
    "TrainingDiverged",
    "Trial",
    "accuracy",
    "choose_structure",
    "confusion_matrix",
    "cosine_decay",
    "exponential_decay",
    "fit",
    "inverse_decay",
    "one_versus_all",
    "predict",
    "step_decay",
    "train_perceptron",
    "warm_up",
]
