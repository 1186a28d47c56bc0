"""ROC, DET, t-SNE and sweep pictures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from uniattack_data.core.files import atomic
from uniattack_data.core.records import LIVE, Array
from uniattack_data.metrics.curve import Curve

DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80, 95])
DET_FLOOR = 5e-4  # no errors at all would lie infinitely far out
TSNE_POINTS = 600
COLOURS = colormaps["tab10"](range(10)).tolist()
STYLE: Any = {"text.parse_math": False, "font.size": 9}
SWEPT_RATES = {"auc": "AUC", "apcer": "Attacks missed: APCER", "bpcer": "Live faces flagged: BPCER"}


def plot_roc(path: Path, curves: Mapping[str, Curve], title: str) -> None:
    with _axes(path, f"ROC: {title}") as axes:
        for name, curve in curves.items():
            axes.plot(100 * curve.bpcer, 100 - 100 * curve.apcer, label=f"{name} (AUC {curve.auc():.1%})")
        axes.set(xlabel="Live faces flagged: BPCER (%)", ylabel="Attacks caught: 100 − APCER (%)")


def plot_det(path: Path, curves: Mapping[str, Curve], title: str) -> None:
    def deviate(rate: Array) -> Array:
        return ndtri(np.clip(rate, DET_FLOOR, 1 - DET_FLOOR))

    with _axes(path, f"DET: {title}") as axes:
        for name, curve in curves.items():
            axes.plot(deviate(curve.apcer), deviate(curve.bpcer), label=f"{name} (EER {curve.eer():.1%})")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(deviate(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS])
        limits = (ndtri(DET_FLOOR) - 0.1, ndtri(0.98))
        axes.set(xlabel="APCER (%)", ylabel="BPCER (%)", xlim=limits, ylim=limits)


def tsne_rows(count: int) -> Array:
    """The rows that a t-SNE picture shows."""
    return np.sort(np.random.default_rng(0).permutation(count)[:TSNE_POINTS])


def plot_tsne(path: Path, features: Array, methods: Array, title: str) -> None:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    places = TSNE(perplexity=perplexity, max_iter=400, init="random", random_state=0).fit_transform(features)
    with _axes(path, f"t-SNE of test features: {title}") as axes:
        for place, name in enumerate(np.unique(methods[methods != LIVE])):
            marker = "x+"[place // len(COLOURS) % 2]
            axes.plot(*places[methods == name].T, marker, markersize=4, label=name)
        axes.plot(*places[methods == LIVE].T, "k.", markersize=5, label=LIVE)
        axes.set(xticks=[], yticks=[])


def plot_sweep(path: Path, plain: Mapping[str, Any], points: Sequence[Mapping[str, Any]], title: str) -> None:
    """One panel for each distortion, with the `plain` rates first and then those at each level."""
    names = list(dict.fromkeys(point["distortion"] for point in points))
    with rc_context(STYLE):
        figure = Figure((11, 5), layout="constrained")
        panels = figure.subplots(2, (len(names) + 1) // 2, sharey=True)
        for axes, name in zip(panels.flat, names, strict=False):
            own = [point for point in points if point["distortion"] == name]
            levels = ["none", *(f"{point['level']:g}" for point in own)]
            for colour, (rate, label) in zip(COLOURS, SWEPT_RATES.items(), strict=False):
                if plain[rate] is not None:
                    axes.plot(levels, [100 * p[rate] for p in (plain, *own)], ".-", color=colour, label=label)
            axes.set(xlabel=f"{name}: {own[0]['unit']}", ylim=(-3, 103))
            axes.tick_params(labelsize=8)
            axes.grid(alpha=0.25)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        figure.suptitle(f"Under distortion, per frame and in %: {title}", x=0.01, ha="left")
        _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110, bbox_inches="tight", metadata={"Software": "uniattack_data"})


@contextmanager
def _axes(path: Path, title: str) -> Iterator[Axes]:
    styles = cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS)
    with rc_context(STYLE | {"axes.prop_cycle": styles}):
        figure = Figure((7.6, 4.4))
        axes = figure.add_axes((0.08, 0.11, 0.48, 0.81))
        yield axes
        axes.set_title(title, loc="left")
        axes.grid(alpha=0.25)
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=8)
        _save(figure, path)
