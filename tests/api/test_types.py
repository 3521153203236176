"""mypy rejects typical mistakes, knows the types of results, and accepts the manual's examples."""

import builtins
import itertools
import re
import subprocess
import sys

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._base import Options
from duckdarray._base.hints import CodecParameters, OptionChanges
from duckdarray._codecs import registry
from tests.helpers import ROOT
from tests.test_docs import BLOCK, PAGES

START = """\
from pathlib import Path
from typing import assert_type
import numpy as np
import duckdarray as dk
a, rng = dk.ones((3, 3)), dk.random.default_rng(0)
"""
MISTAKES = [
    "dk.options(thread=2)",
    "dk.options(fallback='error')",
    "dk.set_options(threads='two')",
    "dk.get_options().thread",
    "dk.zeros(3, storage='compresed')",
    "dk.zeros(3, dtpye=int)",
    "dk.zeros(3.5)",
    "dk.zeros(3, order='Z')",
    "dk.zerso(3)",
    "dk.arange(3, codec='zstd', level='high')",
    "dk.hanning(3, storage='compresed')",
    "dk.compressed(a, 'zstd', levle=3)",
    "dk.compressed(Path('a.npy'))",
    "dk.compressed(a).compresion_ratio",
    "dk.mean(a, dim=0)",
    "dk.median(a, dim=0)",
    "dk.median(a, axis='rows')",
    "dk.add(a, a, were=True)",
    "dk.sqrt(a, a).storge",
    "dk.sort(a, kind='fast')",
    "dk.concat([a, a], dim=0)",
    "dk.linalg.norm(a, dim=0)",
    "dk.linalg.nrom(a)",
    "dk.fft.fft(a, norm='orto')",
    "dk.workspace(spill='file')",
    "dk.open('a.npy', mode='rw')",
    "dk.save('a.b2nd', a, codec='zstd', levle=3)",
    "dk.build_info()['kernel']",
    "dk.nd4j.write('a.bin', a, compression='zstd')",
    "dk.random.rand(3, storage='compresed')",
    "rng.poisson(1, 3, storage='compresed')",
    "rng.normal(size=3, storage='compresed')",
    "a.mean(dim=0)",
    "a.sum(axes=0)",
    "a.store_as('spares')",
    "a.astype(int, casting='save')",
    "a.reshape(9.0)",
    "a.to_scipy('crs')",
    "(a + 1).T.shap",
]
ARRAYS = [
    "dk.asarray([None], storage='auto')",
    "dk.linspace(0, 1, 5, codec='zstd', level=3)",
    "dk.sum(a, axis=(0, 1), where=a > 0)",
    "dk.add(a, 1, out=a)",
    "dk.arctan2(a, np.ones(3))",
    "dk.nanmedian(a, axis=0)",
    "dk.vstack([a, a])",
    "dk.split(a, 3)[0]",
    "dk.histogram(a)[0]",
    "dk.hanning(3, storage='sparse')",
    "dk.linalg.norm(a)",
    "dk.fft.fft2(a)",
    "dk.random.uniform(size=3)",
    "rng.normal(0, 1, (2, 2), storage='auto')",
    "(2 * a - a).ravel().cumsum().reshape(3, -1)",
]
#: A page's examples are one program, until one of them gives `np` another meaning.
NEW_NP = re.compile(r"^(?=import duckdarray as np$)", re.MULTILINE)
EXAMPLES = {
    f"manual_{page.stem}_{part}.py": text
    for page in PAGES
    for part, text in enumerate(NEW_NP.split("\n".join(BLOCK.findall(page.read_text("utf-8")))))
} | {"quickstart.py": (ROOT / "docs" / "examples" / "quickstart.py").read_text("utf-8")}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Run mypy once, with the settings that users have, and return each file's errors by line."""
    folder = tmp_path_factory.mktemp("typed")
    files = EXAMPLES | {
        "mistakes.py": START + "\n".join(MISTAKES),
        "arrays.py": START + "\n".join(f"assert_type({x}, dk.DuckArray)" for x in ARRAYS),
    }
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    # Other libraries' own types are not at issue, and would take most of the time.
    (folder / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = skip\nignore_missing_imports = True\n"
        "disable_error_code = no-redef\n"  # a page's examples are joined, and may use a name anew
        "[mypy-duckdarray.*,numpy.*]\nfollow_imports = silent\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", "mypy.ini", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    found = {name: {} for name in files}
    for name, line, message in re.findall(r"^(\S+):(\d+): error: (.*)", done.stdout, re.MULTILINE):
        found[name][files[name].splitlines()[int(line) - 1]] = message
    return found


def test_mypy(errors):
    """One test, so that mypy runs once however the tests are shared out."""
    assert list(errors.pop("mistakes.py")) == MISTAKES
    wrong = [f"{name}: {line}\n  {text}" for name in errors for line, text in errors[name].items()]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("expression", ARRAYS)
def test_what_is_typed_as_an_array_is_one(expression):
    names = {"np": np, "dk": dk, "a": dk.ones((3, 3)), "rng": dk.random.default_rng(0)}
    assert type(eval(expression, names)) is dk.DuckArray


@pytest.mark.filterwarnings("ignore")
def test_stubs_state_what_mirrored_functions_return(tmp_path, monkeypatch):
    """Each is tried on a vector and on a matrix, given once, twice or three times."""
    monkeypatch.chdir(tmp_path)
    kinds = {"DuckArray": dk.DuckArray} | vars(builtins)
    stub = (ROOT / "duckdarray" / "_stubs" / "__init__.pyi").read_text()
    tried = set()
    for name, kind in re.findall(r"^def (\w+).* -> (?!Any|None)(\w+)", stub, re.MULTILINE):
        for values, count in itertools.product(([0, 1], [[0, 1], [1, 1]]), (1, 2, 3)):
            try:
                result = getattr(dk, name)(*[dk.array(values) for _ in range(count)])
            except (TypeError, ValueError, IndexError, AttributeError):
                continue
            assert isinstance(result, kinds[kind]), name
            tried.add(name)
    assert len(tried) > 100


def test_typed_keywords_are_the_real_ones():
    assert OptionChanges.__annotations__.keys() == Options.__annotations__.keys()
    taken = {name for _, names in registry._BUILT_IN.values() for name in names}
    assert taken | registry._ROUNDINGS.keys() <= CodecParameters.__annotations__.keys()
