"""Optional packages, imported on first need."""

import importlib
from typing import Any

_EXTRAS = {"ml_dtypes": "lossy", "pcodec": "pcodec"}


def require(module: str, codec: str) -> Any:
    """Import `module`, or raise an error that names the extra which installs it."""
    package = module.partition(".")[0]
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"the {codec!r} codec needs {package}: pip install 'duckdarray[{_EXTRAS[package]}]'",
            name=package,
        ) from error
    return importlib.import_module(module)
