"""Tables and a chart of the runs."""

from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean

from benchmarks.compare import Run
from benchmarks.measure import MIB, format_mib, format_ratio, format_time, table
from benchmarks.workloads import GROUPS

#: The backends that the chart shows, with their captions and colours.
STYLES = {
    "numpy": ("dense NumPy", "#555555"),
    "duckdarray": ("duckdarray", "#e69f00"),
    "blosc2-lz4": ("blosc2, LZ4", "#0072b2"),
    "blosc2-default": ("blosc2, default", "#8ecbee"),
    "dask-zarr": ("dask over zarr", "#009e73"),
}


def speed(run: Run, other: Run, labels: Iterable[str]) -> float:
    """How many times faster `run` is than `other`, by geometric mean."""
    return geometric_mean(other.seconds[label] / run.seconds[label] for label in labels)


def peak(run: Run, labels: Iterable[str]) -> int:
    """The highest peak of memory among the workloads."""
    return max(run.peaks[label] for label in labels)


def _covers(run: Run, labels: Iterable[str]) -> bool:
    return all(label in run.seconds for label in labels)


def _groups(run: Run) -> dict[str, list[str]]:
    whole = {group: labels for group, labels in GROUPS.items() if _covers(run, labels)}
    return whole or {"those chosen": list(run.seconds)}


def details(dataset: str, runs: dict[str, Run]) -> str:
    """A table of each backend's time, speed relative to NumPy, compression and memory."""
    numpy = runs["numpy"]

    def row(title: str, labels: list[str], cell: Callable[[Run, list[str]], str]) -> list[str]:
        return [title, *(cell(r, labels) if _covers(r, labels) else "-" for r in runs.values())]

    def ratio(run: Run, labels: list[str]) -> str:
        return format_ratio(speed(run, numpy, labels))

    def timing(run: Run, labels: list[str]) -> str:
        return f"{format_time(run.seconds[labels[0]])} ({ratio(run, labels)})"

    def memory(run: Run, labels: list[str]) -> str:
        return format_mib(peak(run, labels))

    groups = _groups(numpy).items()
    rows = [row(label, [label], timing) for label in numpy.seconds]
    rows += [row(f"speed, {group}", labels, ratio) for group, labels in groups]
    rows += [["compression", *(format_ratio(run.compression) for run in runs.values())]]
    rows += [row(f"peak RSS, {group}", labels, memory) for group, labels in groups]
    return table([dataset, *runs], rows)


def summary(results: dict[str, dict[str, Run]]) -> str:
    """A table of compressed duckdarray's speed relative to each other backend."""
    peers = [name for name in next(iter(results.values())) if name != "duckdarray"]
    rows = []
    for dataset, runs in results.items():
        ours, others = runs["duckdarray"], [runs[peer] for peer in peers]
        for group, labels in _groups(ours).items():
            cells = (
                format_ratio(speed(ours, r, labels)) if _covers(r, labels) else "-" for r in others
            )
            rows.append([dataset, group, *cells])
    return table(["data", "workloads", *peers], rows, labels=2)


def chart(results: dict[str, dict[str, Run]], mib: int, path: Path) -> None:
    """Draw speed and peak memory side by side, over the workloads that every backend ran."""
    from matplotlib.figure import Figure

    first = next(iter(results.values()))
    names = [name for name in STYLES if name in first]
    labels = [w for w in first["numpy"].seconds if all(w in first[n].seconds for n in names)]
    figure = Figure(
        figsize=(10, 1.5 + 0.21 * len(results) * (len(names) + 1)), layout="constrained"
    )
    left, right = figure.subplots(1, 2, sharey=True)
    for index, name in enumerate(names):
        caption, colour = STYLES[name]
        places = [
            i + (index - (len(names) - 1) / 2) / (len(names) + 1) for i in range(len(results))
        ]
        speeds = [speed(runs[name], runs["numpy"], labels) for runs in results.values()]
        peaks = [peak(runs[name], labels) / MIB for runs in results.values()]
        weight = "bold" if name == "duckdarray" else "normal"
        for axes, widths, text in ((left, speeds, "{:.2f}x"), (right, peaks, "{:,.0f}")):
            bars = axes.barh(places, widths, 0.9 / (len(names) + 1), color=colour, label=caption)
            axes.bar_label(bars, fmt=text, padding=3, fontsize=9, fontweight=weight)
    left.set_title("Speed relative to NumPy (more is better)", loc="left")
    right.set_title("Peak memory in MiB (less is better)", loc="left")
    left.set_xlabel(f"geometric mean of {len(labels)} workloads on {mib} MiB matrices")
    right.set_xlabel("highest among those workloads, operands included")
    left.set_yticks(range(len(results)), list(results), fontsize=11)
    left.invert_yaxis()
    for axes in (left, right):
        axes.margins(x=0.12, y=0.02)
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
    handles, captions = left.get_legend_handles_labels()
    figure.legend(handles, captions, loc="outside upper center", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=130)
