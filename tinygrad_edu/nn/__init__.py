"""Networks as Python objects, with their losses and optimisers."""

from .activations import ACTIVATIONS
from .clipping import clip_grad_norm, clip_grad_value
from .dropout import Dropout
from .embedding import Embedding
from .layers import MLP, Layer, Perceptron
from .losses import binary_cross_entropy, cross_entropy, hinge, mse
from .module import Module
from .optimizers import SGD, Adam, Optimizer
from .saving import load, load_notes, save
from .sequential import Sequential

__all__ = [
    "ACTIVATIONS",
    "MLP",
    "SGD",
    "Adam",
    "Dropout",
    "Embedding",
    "Layer",
    "Module",
    "Optimizer",
    "Perceptron",
    "Sequential",
    "binary_cross_entropy",
    "clip_grad_norm",
    "clip_grad_value",
    "cross_entropy",
    "hinge",
    "load",
    "load_notes",
    "mse",
    "save",
]
