"""The command's arguments, messages and exit codes."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .._extras import require
from .._version import __version__

_EXAMPLES = """\
examples:
  Delete half of the rows that are flagged as toxic:
    skunlearn select corpus --features embedding --flag toxic --id id --budget .5 --out out

  Only a random sample is flagged. Find 90% of all toxic rows, and delete those:
    skunlearn select corpus --features embedding --flag toxic --id id --find .9 --out out

  Check the result against its certificate:
    skunlearn verify out

exit codes:
  0 success, 1 not verified or could not write, 2 bad arguments or input, 130 interrupted
"""


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    # A request to terminate should clean up as an interruption does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for module in ("pyarrow", "dask.array", "tqdm"):
            require(module, "cli")
        from . import commands

        return getattr(commands, options.pop("command"))(**options)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (ValueError, TypeError, ImportError) as error:
        return _fail(error, 2)
    except OSError as error:
        return _fail(error, 1)
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(message: object, code: int) -> int:
    print("skunlearn:", " ".join(str(message).split()), file=sys.stderr)
    return code


def _budget(text: str) -> float:
    return int(text) if text.isdigit() else float(text)


def _parser() -> argparse.ArgumentParser:
    layout: dict = {
        "epilog": _EXAMPLES,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }
    description = "Delete a domain's rows from a Parquet corpus, with a certificate."
    parser = argparse.ArgumentParser("skunlearn", description=description, **layout)
    parser.add_argument("--version", action="version", version=f"skunlearn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    select = commands.add_parser(
        "select", help="write a cleaned copy of a corpus", **layout
    )
    add = select.add_argument
    add("corpus", type=Path, help="a Parquet file, or a folder of them; it is only read")
    add("--features", nargs="+", required=True, metavar="COLUMN", help="numbers or vectors")
    add("--flag", required=True, metavar="COLUMN", help="true or 1 for the domain's rows")
    add(
        "--id",
        dest="id_column",
        metavar="COLUMN",
        help="names the rows; default: positions",
    )
    add(
        "--budget",
        type=_budget,
        help="how much of the domain to delete: a share such as 0.5 or 1.0, or a number of "
        "rows; default: 0.5, or with --find all that is found",
    )
    add("--find", type=float, metavar="RECALL", help="first find this share of the domain")
    strategies = ["selective", "likelihood_ratio", "matching", "random"]
    add("--strategy", choices=strategies, default="selective", help="default: selective")
    add("--delta", type=float, default=0.05, help="the chance of a false certificate: 0.05")
    add("--seed", type=int, default=0, help="default: 0")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a folder that is not there yet",
    )

    verify = commands.add_parser("verify", help="check the output of select", **layout)
    verify.add_argument("folder", type=Path, metavar="DIR", help="the --out of select")
    return parser
