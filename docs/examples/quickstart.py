"""Run ordinary NumPy code on a compressed array: generated detector frames, or a .npy file."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import duckdarray as dk


def analyse(a: Any) -> None:
    """Plain NumPy code, which runs on an ndarray just as well."""
    background = a.mean(axis=0, dtype=np.result_type(a.dtype, np.float64))
    noise = np.sqrt(np.mean(np.abs(a - background) ** 2))
    brightest = tuple(int(i) for i in np.unravel_index(a.argmax(), a.shape))

    print(f"  mean                    {background.mean():.6g}")
    print(f"  RMS about the mean(0)   {noise:.6g}")
    print(f"  largest value           {a[brightest]!s} at {brightest}")
    print(f"  values other than zero  {np.count_nonzero(a) / a.size:.2%}")


def detector_frames(count: int = 3000, side: int = 512, photons: int = 1500) -> dk.DuckArray:
    """Photon counts from a diffraction ring, written a few frames at a time."""
    rng = np.random.default_rng(0)
    frames = dk.empty((count, side, side), dtype=np.int32, storage="compressed")
    for start in range(0, count, 8):
        batch = np.zeros((min(8, count - start), side, side), np.int32)
        radius = rng.normal(0.3, 0.01, (len(batch), photons))
        angle = rng.uniform(0, 2 * np.pi, radius.shape)
        y, x = (side * (0.5 + radius * [np.sin(angle), np.cos(angle)])).astype(int)
        np.add.at(batch, (np.arange(len(batch))[:, None], y, x), 1)
        frames[start : start + len(batch)] = batch
    return frames


def load(path: Path) -> dk.DuckArray:
    """Compress a .npy file tile by tile, so that it may be larger than memory."""
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except ValueError as error:
        sys.exit(f"{path} is not a whole .npy file of numbers: {str(error).splitlines()[0]}")
    if mapped.dtype.kind not in "biufc":
        sys.exit(f"{path} holds {mapped.dtype}, and this example needs numbers")
    if mapped.size == 0:
        sys.exit(f"{path} holds no values: its shape is {mapped.shape}")
    return dk.compressed(np.atleast_1d(mapped))


def peak_memory() -> int | None:
    """The most bytes that this process has held, where the system tells."""
    if sys.platform == "linux":  # here ru_maxrss would count the parent's peak too
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None


def size(nbytes: int) -> str:
    return f"{nbytes / 1e6:,.1f} MB" if nbytes >= 1e6 else f"{nbytes:,} bytes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="a .npy file of numbers")
    path = parser.parse_args().path

    start = time.perf_counter()
    a = load(path) if path else detector_frames()
    stored = a.stored_nbytes
    ready = time.perf_counter()
    print(f"{path or 'Detector frames'}: {a.dtype}, shape {a.shape}", flush=True)
    analyse(a)
    done = time.perf_counter()

    print("Time")
    print(f"  {'compressing' if path else 'generating':24}{ready - start:.1f} s")
    print(f"  analysing               {done - ready:.1f} s")
    print("Memory")
    print(f"  as a dense array        {size(a.nbytes)}")
    print(f"  compressed              {size(stored)} (ratio {a.compression_ratio:,.1f})")
    if peak := peak_memory():
        print(f"  whole process, at peak  {size(peak)}")


if __name__ == "__main__":
    main()
