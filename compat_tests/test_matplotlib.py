"""Matplotlib draws the same pixels from a DuckArray as from an ndarray."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import duckdarray as dk
from tests.helpers import sample, stored

VALUES = sample((30, 20), "f8")


def pixels(xp, a):
    figure = Figure((3, 2), dpi=60)
    axes = figure.subplots(2, 3).ravel()
    axes[0].plot(xp.linspace(0, 1, 30), a[:, :2])
    axes[1].imshow(a, vmax=xp.max(a) / 2)
    axes[2].hist(a.ravel())
    axes[3].scatter(a[0], a[1], c=a[2])
    axes[4].contourf(a)
    axes[5].bar(xp.arange(20), xp.mean(a, axis=0))
    axes[5].set_ylim(xp.min(a), xp.max(a))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def test_plots(storage):
    np.testing.assert_array_equal(pixels(dk, stored(VALUES, storage)), pixels(np, VALUES))
