"""The standard's own suite, https://github.com/data-apis/array-api-tests.

It is not on PyPI. Clone it with ``--recurse-submodules``, and name the clone in
``ARRAY_API_TESTS_DIR``. ``ARRAY_API_TESTS_EXAMPLES`` sets how many examples each test draws.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.helpers import ROOT, STORAGES

SUITE = os.environ.get("ARRAY_API_TESTS_DIR")

#: Special cases in which NumPy's answer differs from the standard's, and we keep NumPy's.
NUMPYS_ANSWERS = (
    # Python's rule: inf // 2 is NaN, and 1 // -inf is -1. The standard has inf and -0.
    r"test_(binary|iop)\[(floor_divide|__i?floordiv__)\(.*infinity.*",
    # The complex expm1 of an infinity or a NaN.
    r"test_unary\[expm1\(real\(x_i\) is (.infinity|NaN) .*",
)
#: This demands that ``copy=False`` succeed. Where a copy is needed, the standard demands the
#: BufferError that we raise.
NEEDS_DENSE = "test_dunder_dlpack"


def outcomes(report, tag):
    cases = ElementTree.parse(report).iter("testcase")
    return {case.get("name"): found.get("message") for case in cases for found in case.iter(tag)}


@pytest.mark.skipif(not SUITE, reason="ARRAY_API_TESTS_DIR does not name a checkout of the suite")
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("name", STORAGES)
def test_official_suite(name, tmp_path):
    suite, report = Path(SUITE).resolve(), tmp_path / "report.xml"
    assert (suite / "array-api" / "src").is_dir(), f"{suite} lacks the array-api submodule"
    settings = {
        "ARRAY_API_TESTS_MODULE": "duckdarray",
        "DUCKDARRAY_STORAGE": name,
        "DUCKDARRAY_TILE_BYTES": "32",
        "PYTHONPATH": str(ROOT),
    }
    examples = os.environ.get("ARRAY_API_TESTS_EXAMPLES", "20")
    command = [sys.executable, "-m", "pytest", suite / "array_api_tests", "-q", "--tb=short"]
    command += [f"--max-examples={examples}", "--derandomize", "--disable-deadline"]
    command += ["-p", "no:cacheprovider", f"--junitxml={report}"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    print(name, done.stdout.splitlines()[-1])
    failed = outcomes(report, "failure") | outcomes(report, "error")
    # The suite skips a few of its own tests as flaky. Any other skip counts as a failure.
    failed |= {test: why for test, why in outcomes(report, "skipped").items() if why != "flaky"}
    expected = "|".join([*NUMPYS_ANSWERS, *[NEEDS_DENSE] * (name != "dense")])
    assert {test: why for test, why in failed.items() if not re.fullmatch(expected, test)} == {}
    assert len(failed) <= 25
    assert int(re.search(r"(\d+) passed", done.stdout.splitlines()[-1])[1]) >= 1358
