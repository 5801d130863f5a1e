"""The command line. Results go to standard output, progress and messages to standard error."""

import logging
import sys

from seqbench.cli.commands import app
from seqbench.errors import InputError


def main() -> None:
    log = logging.getLogger("seqbench")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(prog_name="seqbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
