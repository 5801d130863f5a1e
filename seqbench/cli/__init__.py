"""The command line. Results go to standard output, progress and messages to standard error.

Each command imports what is slow (torch, matplotlib, pandas) only when it runs.
"""

import logging
import sys

import typer

from seqbench.cli import entries, runs, studies
from seqbench.errors import InputError

app = typer.Typer(
    help="A benchmark of whether a network gets better or worse at learning as tasks go by.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(runs.list_, runs.show, runs.run, runs.score, runs.check),
    *(studies.study, studies.report, studies.compare),
    *(entries.submit, entries.validate, entries.verify, entries.leaderboard),
):
    app.command(_command.__name__.rstrip("_"))(_command)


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
