"""Networks as Python objects, with their losses and optimisers."""

from .activations import ACTIVATIONS
from .attention import Attention
from .clipping import clip_grad_norm, clip_grad_value
from .convolution import Conv2d
from .dropout import Dropout
from .embedding import Embedding
from .layers import MLP, Layer, Perceptron
from .losses import binary_cross_entropy, cross_entropy, hinge, mse
from .module import Module
from .normalisation import BatchNorm, LayerNorm
from .optimizers import SGD, Adam, Optimizer
from .pooling import AvgPool2d, Flatten, MaxPool2d
from .recurrent import LSTM, RNN
from .saving import load, load_notes, save
from .sequential import Sequential

__all__ = [
    "ACTIVATIONS",
    "LSTM",
    "MLP",
    "RNN",
    "SGD",
    "Adam",
    "Attention",
    "AvgPool2d",
    "BatchNorm",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "Layer",
    "LayerNorm",
    "MaxPool2d",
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
