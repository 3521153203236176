"""``python -m duckdarray``."""

import sys

from duckdarray._cli import main

if __name__ == "__main__":
    sys.exit(main())
