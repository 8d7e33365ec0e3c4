"""A small autograd library for learning and teaching backpropagation."""

from . import nn as nn
from .engine.derivatives import backward_graph as backward_graph
from .engine.derivatives import grad as grad
from .engine.derivatives import hessian as hessian
from .engine.derivatives import jacobian as jacobian
from .engine.derivatives import jvp as jvp
from .engine.derivatives import value_and_grad as value_and_grad
from .engine.functions import *  # noqa: F403
from .engine.mode import no_grad as no_grad
from .engine.op import Op as Op
from .engine.value import Value as Value
