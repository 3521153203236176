"""The ``duckdarray`` command."""

import argparse
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from duckdarray import __version__, nd4j
from duckdarray._array import wrap
from duckdarray._base import format_size
from duckdarray._codecs import requested_codec
from duckdarray._functions.compare_codecs import compare_codecs
from duckdarray._functions.files.api import running
from duckdarray._functions.settings import options
from duckdarray._io import inspection, npy
from duckdarray._io.atomic import replacing
from duckdarray._io.b2nd import writer

_FORMATS = {
    "b2nd": (".b2nd",),
    "npy": (".npy",),
    "nd4j": (".bin", ".nd4j"),
    "flat": inspection.FLAT_SUFFIXES,
}
#: What bad input raises. Anything else is a bug, and deserves its traceback.
_EXPECTED = (ImportError, MemoryError, OSError, TypeError, ValueError)


def _printable(text: object) -> str:
    """Names come from users and their files, and must not reach a terminal as commands."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _complain(message: object, level: str = "error") -> None:
    if isinstance(message, OSError) and message.filename is not None:
        message = f"{message.filename!r}: {message.strerror}"
    text = _printable(message) or type(message).__name__
    print(f"duckdarray: {level}: {text}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _complain(f"{message} (see {self.prog} --help)")
        raise SystemExit(2)


def _number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return float(text)


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, _number(value)
    except ValueError:
        return name, {"true": True, "false": False}.get(value.lower(), value)


def _for_each(paths: Sequence[str], work: Callable[[str], None]) -> int:
    """One bad file does not stop the others."""
    status = 0
    for path in paths:
        try:
            work(path)
        except BrokenPipeError:
            raise
        except _EXPECTED as error:
            _complain(error)
            status = 1
    return status


def _shown(name: str, value: Any) -> str:
    if name.endswith("nbytes"):
        return f"{value:,} ({format_size(value)})"
    if isinstance(value, dict):
        return ("\n" + " " * 16).join(f"{_printable(key)} {x}" for key, x in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return _printable(tuple(value) if isinstance(value, list) else value)


def _info(args: argparse.Namespace) -> int:
    def show(path: str) -> None:
        facts = inspection.describe(path, args.name, verify=args.verify)
        if facts.get("stored_nbytes"):
            facts["ratio"] = round(facts["nbytes"] / facts["stored_nbytes"], 2)
        if args.json:
            print(json.dumps({"path": path, **facts}))
            return
        print(_printable(path))
        for name, value in facts.items():
            if value is not None:
                print(f"  {name:<14}{_shown(name, value)}")

    return _for_each(args.files, show)


def _verify(args: argparse.Namespace) -> int:
    def check(path: str) -> None:
        with running("verify"):
            sealed = inspection.verify(path, args.name)
        verdict = "every checksum matches" if sealed else "readable, but it has no checksums"
        print(f"{_printable(path)}: OK, {verdict}")

    return _for_each(args.files, check)


def _convert(args: argparse.Namespace) -> int:
    target, parameters = args.target, dict(args.parameter)
    if args.level is not None:
        parameters["level"] = args.level
    known = (name for name, suffixes in _FORMATS.items() if target.lower().endswith(suffixes))
    kind = args.to or next(known, None)
    if kind is None:
        args.parser.error(f"the suffix of {target!r} names no format: add --to")
    if kind != "b2nd" and parameters:
        args.parser.error(f"the format {kind} takes no codec parameters")
    if kind in ("npy", "flat") and args.codec is not None:
        args.parser.error(f"the format {kind} is not compressed, so it takes no codec")
    view = inspection.view_of(args.source, args.name, args.masked, verify=args.verify)
    notes = inspection.notes_of(args.source, args.name)
    if kind != "b2nd" and (names := [*notes.layers, *notes.values, *(notes.attrs or ())]):
        _complain(f"the format {kind} has no place for the metadata {', '.join(names)}", "warning")
    with running("convert"):
        if kind == "b2nd":
            codec = requested_codec(args.codec, parameters, view.codec)
            writer.save(target, view, codec, notes)
        elif kind == "nd4j":
            nd4j.write(target, wrap(view), compression=args.codec)
        elif kind == "npy":
            with replacing(target) as file:
                npy.write(file, view)
        else:
            with replacing(target) as file:
                file.write(nd4j.to_flat(wrap(view)))
    return 0


def _codecs(args: argparse.Namespace) -> int:
    view = inspection.view_of(args.file, args.name, args.masked, verify=args.verify)
    print(compare_codecs(wrap(view), args.codec, sample=args.sample))
    return 0


def _parser() -> _Parser:
    parser = _Parser(
        prog="duckdarray",
        description="Inspect, verify and convert arrays of any size. It reads .b2nd, .npy, .npz, "
        "HDF5, netCDF, zarr, TIFF, NIfTI and ND4J.",
        epilog="Exit status: 0 for success, 1 for a bad file or value, 2 for wrong usage.",
    )
    parser.add_argument("--version", action="version", version=f"duckdarray {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int], summary: str) -> _Parser:
        child = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        child.set_defaults(run=run, parser=child)
        child.add_argument("--name", help="the array, in a file that has several")
        if run in (_convert, _codecs):
            text = "the value for masked elements (default for floats: nan)"
            child.add_argument("--masked", type=_number, metavar="VALUE", help=text)
        if run is not _verify:
            text = "read a file that another program changed as a plain .b2nd, without checksums"
            child.add_argument("--no-verify", dest="verify", action="store_false", help=text)
        if run in (_verify, _convert):
            text = "show a progress bar during long work (default: in a terminal)"
            child.add_argument("--progress", action=argparse.BooleanOptionalAction, help=text)
        if run is not _convert:  # --n is short for the command's one --no- flag, not for --name
            negated = "progress" if run is _verify else "verify"
            child.add_argument("--n", dest=negated, action="store_false", help=argparse.SUPPRESS)
        return child

    info = command("info", _info, "show shape, dtype, codec and sizes")
    info.add_argument("files", nargs="+", metavar="FILE")
    info.add_argument("--json", action="store_true", help="print a line of JSON for each file")

    verify = command("verify", _verify, "read every chunk and test its checksum")
    verify.add_argument("files", nargs="+", metavar="FILE")

    convert = command("convert", _convert, "copy an array to another format or codec")
    convert.add_argument("source", metavar="SOURCE")
    convert.add_argument("target", metavar="TARGET", help="replaced atomically; may be SOURCE")
    convert.add_argument("--to", choices=_FORMATS, help="the format (default: from the suffix)")
    convert.add_argument("--codec", help="such as fast, small or zstd; for ND4J, such as gzip")
    convert.add_argument("--level", type=int, help="the codec's level, from 0 to 9")
    convert.add_argument(
        "-p",
        "--parameter",
        action="append",
        type=_parameter,
        default=[],
        metavar="NAME=VALUE",
        help="another of the codec's parameters, such as keepbits=10",
    )

    codecs = command("codecs", _codecs, "compare the codecs on a sample of an array")
    codecs.add_argument("file", metavar="FILE")
    codecs.add_argument("--codec", action="append", help="try only this one; may be repeated")
    codecs.add_argument("--sample", default="8 MiB", metavar="SIZE", help="default: 8 MiB")
    return parser


def _terminate(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)  # which removes a temporary file on its way out


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser().parse_args(arguments)
    progress = getattr(args, "progress", False)
    previous = signal.signal(signal.SIGTERM, _terminate)
    show = warnings.showwarning
    warnings.showwarning = lambda message, *_, **__: _complain(message, "warning")
    try:
        with options(progress=sys.stderr.isatty() if progress is None else progress):
            status: int = args.run(args)
            sys.stdout.flush()
            return status
    except BrokenPipeError:  # the reader has seen enough; keep the last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13  # SIGPIPE, which Windows does not name
    except _EXPECTED as error:
        _complain(error)
        return 1
    except KeyboardInterrupt:
        _complain("interrupted")
        return 128 + signal.SIGINT
    finally:
        warnings.showwarning = show
        signal.signal(signal.SIGTERM, previous)
