"""The `kmine` command. Nothing heavy is imported until a command runs."""

import logging
import os
import sys
from collections.abc import Sequence

from kmine.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = vars(build_parser().parse_args(argv))
    logger = logging.getLogger("kmine")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)

    from kmine.cli import commands

    try:
        getattr(commands, arguments.pop("command"))(**arguments)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, FloatingPointError) as error:
        sys.exit(f"kmine: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
