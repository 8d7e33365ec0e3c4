"""Graphs, networks and reports as pictures and pages. Nothing here computes a gradient."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .picture import Diagram as Diagram
from .picture import Picture as Picture
from .picture import Plot as Plot
from .picture import set_svg_renderer as set_svg_renderer

# The charts load on first use, so that drawing a graph does not wait for matplotlib.
if TYPE_CHECKING:
    from .flow import draw_flow_over_time as draw_flow_over_time
    from .flow import draw_histograms as draw_histograms
    from .plots import plot_attention as plot_attention
    from .plots import plot_confusion as plot_confusion
    from .plots import plot_curve as plot_curve
    from .plots import plot_images as plot_images
    from .plots import plot_predictions as plot_predictions
    from .plots import plot_regions as plot_regions
    from .plots import plot_weights as plot_weights

_CHARTS = {
    "draw_flow_over_time": "flow",
    "plot_attention": "plots",
    "draw_histograms": "flow",
    "plot_confusion": "plots",
    "plot_curve": "plots",
    "plot_images": "plots",
    "plot_predictions": "plots",
    "plot_regions": "plots",
    "plot_weights": "plots",
}


def __getattr__(name: str) -> Any:
    if name in _CHARTS:
        return getattr(import_module(f".{_CHARTS[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_CHARTS})
