"""The command."""

import json
import os
import subprocess
import sys

import blosc2
import numpy as np
import pytest

import duckdarray as dk
from duckdarray._cli import _parser, main
from duckdarray._pool import progress
from tests.helpers import ROOT, assert_eq, run_python

VALUES = np.random.default_rng(0).normal(size=(40, 30)).round(1).astype("f4")
READERS = {
    "b2nd": dk.load,
    "npy": lambda name: dk.asarray(np.load(name)),
    "bin": dk.nd4j.read,
    "fb": lambda name: dk.nd4j.from_flat(np.fromfile(name, "u1")),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dk.options(tile_bytes=1200):
        dk.save("a.b2nd", VALUES, "zstd", level=4)
    np.save("a.npy", np.asfortranarray(VALUES))
    dk.nd4j.write("a.bin", VALUES, compression="GZIP")
    (tmp_path / "a.fb").write_bytes(dk.nd4j.to_flat(VALUES))
    blosc2.asarray(VALUES, urlpath="plain.b2nd")


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_info(command):
    names = ["a.b2nd", "plain.b2nd", "a.npy", "a.bin", "a.fb"]
    status, out, err = command("info", "--json", *names)
    rows = [json.loads(line) for line in out.splitlines()]
    assert (status, err) == (0, "")
    assert [
        (row["format"], row.get("codec"), row.get("order"), row["checksums"]) for row in rows
    ] == [
        ("b2nd", "zstd(level=4)", None, True),
        ("b2nd", "ZSTD", None, False),
        ("npy", None, "F", False),
        ("nd4j", "GZIP", "C", False),
        ("flat", None, "C", False),
    ]
    for name, row in zip(names, rows, strict=True):
        assert (row["shape"], row["dtype"], row["nbytes"]) == ([40, 30], "float32", 4800)
        assert row["stored_nbytes"] == os.path.getsize(name)
    assert "  shape         (40, 30)\n" in command("info", "a.b2nd")[1]


@pytest.mark.parametrize("source", READERS)
@pytest.mark.parametrize("target", READERS)
def test_convert_between_formats(command, source, target):
    assert command("convert", f"a.{source}", f"a.{target}") == (0, "", "")
    assert_eq(READERS[target](f"a.{target}"), VALUES)


def test_convert_with_a_codec(command):
    arguments = "--to", "b2nd", "--codec", "lz4hc", "--level", "9", "-p", "keepbits=4"
    assert command("convert", "a.npy", "out", *arguments)[0] == 0
    assert dk.load("out").descriptor.parameters == {"level": 9, "keepbits": 4}
    assert_eq(dk.load("out"), np.asarray(dk.compressed(VALUES, keepbits=4)))
    assert command("convert", "a.npy", "out.bin", "--codec", "float16")[0] == 0
    assert_eq(dk.nd4j.read("out.bin"), VALUES.astype("f2").astype("f4"))


def test_the_progress_bar(command, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    status, out, err = command("convert", "a.b2nd", "b.b2nd", "--progress")
    assert (status, out) == (0, "") and "convert" in err and "100%" in err


def test_verify_goes_on_after_a_bad_file(command, tmp_path):
    data = bytearray((tmp_path / "a.b2nd").read_bytes())
    data[300] ^= 1
    (tmp_path / "bad.b2nd").write_bytes(data)
    (tmp_path / "bad.bin").write_bytes((tmp_path / "a.bin").read_bytes()[:-1] + b"\xff")
    good = "a.b2nd", "plain.b2nd", "a.npy", "a.bin", "a.fb"
    assert command("verify", *good)[0] == 0
    status, out, err = command("verify", "bad.b2nd", "bad.bin", *good)
    assert status == 1
    assert out.splitlines()[0] == "a.b2nd: OK, every checksum matches"
    assert out.count("OK, readable, but it has no checksums") == 4
    assert "'bad.b2nd' is damaged: chunk 0" in err and "'bad.bin'" in err


def test_codecs(command):
    status, out, _ = command("codecs", "a.b2nd", "--codec", "fast", "--codec", "float16")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()[:3]] == ["codec", "fast", "float16"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "required"),
        ("squash", 2, "invalid choice"),
        ("convert a.npy out.txt", 2, "add --to"),
        ("convert a.b2nd out.npy --codec zstd", 2, "takes no codec"),
        ("convert a.b2nd out.bin --level 3", 2, "takes no codec parameters"),
        ("convert a.b2nd out.b2nd -p level", 2, "NAME=VALUE"),
        ("convert a.npy out.b2nd --codec zip", 1, "unknown codec"),
        ("convert a.npy out.b2nd --level 99", 1, "level must be"),
        ("convert a.npy no/out.b2nd", 1, "'no/out.b2nd': No such file"),
        ("convert a.npy . --to npy", 1, "Is a directory"),
        ("convert two.bin out.npy", 1, "more after its first array"),
        ("info missing", 1, "'missing': No such file"),
        ("verify .", 1, "is a directory"),
        ("codecs a.npy --sample lots", 1, "sample must be"),
    ],
)
def test_errors_take_one_line(command, tmp_path, arguments, status, message):
    (tmp_path / "two.bin").write_bytes((tmp_path / "a.bin").read_bytes() * 2)
    before = set(tmp_path.iterdir())
    code, out, err = command(*arguments.split())
    assert (code, out, err.count("\n")) == (status, "", 1)
    assert err.startswith("duckdarray: error: ") and message in err
    assert set(tmp_path.iterdir()) == before


def test_names_stay_text(command):
    name = "[red]\x1b[2J\n.npy"
    os.rename("a.npy", name)
    assert command("verify", name)[1].startswith(r"[red]\x1b[2J\n.npy: OK")


@pytest.mark.parametrize(
    ("name", "flag"), [("info", "verify"), ("codecs", "verify"), ("verify", "progress")]
)
def test_the_shortest_abbreviation_is_the_negated_flag(name, flag):
    parse = _parser().parse_args
    assert getattr(parse([name, "--n", "a.b2nd"]), flag) is False
    assert getattr(parse([name, "a.b2nd"]), flag) is not False


@pytest.mark.parametrize("name", ["", "info", "verify", "convert", "codecs"])
def test_help(command, name):
    status, out, _ = command(*name.split(), "--help")
    assert status == 0 and out.startswith(f"usage: duckdarray {name}")


def test_python_m(tmp_path):
    arguments = [sys.executable, "-m", "duckdarray", "info", tmp_path / "a.npy", "missing"]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "float32" in done.stdout


def test_importing_the_package_loads_no_format():
    modules = run_python("import sys, duckdarray; print(*sys.modules)").split()
    assert not {"argparse", "blosc2", "flatbuffers", "msgpack", "duckdarray._io.b2nd"} & set(
        modules
    )


def test_to_outweighs_the_suffix_and_a_level_keeps_the_codec(command):
    assert command("convert", "a.b2nd", "b.npy", "--to", "b2nd", "--level", "2") == (0, "", "")
    assert (blosc2.open("b.npy")[:] == VALUES).all()
    descriptor = dk.load("b.npy").descriptor
    assert (descriptor.codec, descriptor.parameters) == ("zstd", {"level": 2})


@pytest.mark.parametrize("contiguous", [True, False])
def test_convert_keeps_the_users_metadata_or_says_that_it_cannot(command, contiguous):
    meta = {"größe": [1, 2]}
    theirs = blosc2.asarray(VALUES, urlpath="m.b2nd", meta=meta, contiguous=contiguous)
    theirs.vlmeta["units"] = "K" * 999
    for source in "m.b2nd", "b.b2nd":
        assert command("convert", source, "b.b2nd", "--codec", "small") == (0, "", "")
        again = blosc2.open("b.b2nd")
        assert (again.meta["größe"], again.vlmeta["units"]) == ([1, 2], "K" * 999)
        assert_eq(dk.load("b.b2nd"), VALUES)
    status, _, error = command("convert", "b.b2nd", "b.npy")
    assert status == 0 and "warning" in error and "größe, units" in error


def test_more_meta_than_fits_beside_the_marker_is_refused(command):
    blosc2.asarray(VALUES, urlpath="m.b2nd", meta=dict.fromkeys("abcdefghijklmno", 1))
    status, _, error = command("convert", "m.b2nd", "m.b2nd")
    assert status == 1 and "room for 14" in error
    assert blosc2.open("m.b2nd").meta["o"] == 1


def test_convert_wide_items(command):
    np.save("words.npy", words := np.arange(2000).astype("U32"))
    assert command("convert", "words.npy", "words.b2nd") == (0, "", "")
    assert_eq(dk.load("words.b2nd"), words)


def test_convert_warns_of_a_compression_that_nd4j_cannot_read(command):
    status, _, errors = command("convert", "a.npy", "b.bin", "--codec", "int8")
    assert status == 0 and errors.startswith("duckdarray: warning: current ND4J cannot read INT8")
