"""Run the same NumPy code on duckdarray and its peers, and compare speed and memory."""

import argparse
import dataclasses
import json
from pathlib import Path

from benchmarks import report
from benchmarks.backends import BACKENDS
from benchmarks.compare import compare, require_agreement
from benchmarks.datasets import COLUMNS, DATASETS, row_count
from benchmarks.measure import MIB, add_selection, positive, progress
from benchmarks.workloads import WORKLOADS


def output(text: str) -> Path:
    """Refuse a file that cannot be written before the run, and not after it."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in an existing directory")
    return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_selection(parser, "--datasets", DATASETS)
    add_selection(parser, "--backends", BACKENDS)
    add_selection(parser, "--workloads", WORKLOADS)
    parser.add_argument("--mib", type=positive, default=256, help="dense size of a matrix (256)")
    parser.add_argument(
        "--repeats", type=positive, help="the quickest counts (3, or fewer once they take a second)"
    )
    parser.add_argument("--json", type=output, metavar="FILE", help="save every figure")
    parser.add_argument("--chart", type=output, metavar="FILE", help="draw a .png, .svg or .pdf")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    workloads = {label: WORKLOADS[label] for label in args.workloads}
    print(f"Time (and speed relative to NumPy) on {args.mib} MiB.\n")
    results = {}
    for dataset in args.datasets:
        progress(dataset)
        values = DATASETS[dataset]()
        shape = (row_count(values, args.mib * MIB), COLUMNS)
        results[dataset] = compare(args.backends, values, shape, workloads, args.repeats)
        print(report.details(dataset, results[dataset]), flush=True)
    if "duckdarray" in args.backends:
        print("Speed of compressed duckdarray relative to each backend, by geometric mean.\n")
        print(report.summary(results))
    if args.json:
        figures = {"mib": args.mib, "repeats": args.repeats, "results": results}
        args.json.write_text(json.dumps(figures, indent=1, default=dataclasses.asdict) + "\n")
    require_agreement(results)
    if args.chart:
        report.chart(results, args.mib, args.chart)


if __name__ == "__main__":
    main()
