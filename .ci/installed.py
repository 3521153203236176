"""Run the README's example and the quickstart on an installed duckdarray, away from the checkout.

The argument says what must have been installed: ``compiled`` kernels, or ``python`` ones.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdarray as dk

ROOT = Path(__file__).resolve().parent.parent
info, package = dk.build_info(), Path(dk.__file__).parent
print(package, info["kernels"], flush=True)
assert package != ROOT / "duckdarray", "this is the checkout"
assert (package / "py.typed").exists()
assert sys.argv[1:] == ["python" if info["lost"] else "compiled"], info

examples = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.S | re.M
)
assert examples
quickstart = ROOT / "docs" / "examples" / "quickstart.py"
with tempfile.TemporaryDirectory() as away:
    for arguments in ["-c", "\n".join(examples)], [quickstart], ["-m", "duckdarray", "--help"]:
        subprocess.run([sys.executable, "-I", *arguments], cwd=away, check=True)
