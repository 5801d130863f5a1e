"""The command line. Results go to standard output, progress and messages to standard error.

Each command imports what is slow (torch, matplotlib, pandas) only when it runs.
"""

import io
import os
import sys
from importlib.metadata import version
from traceback import walk_tb
from typing import Annotated

import typer

from seqbench.cli import entries, runs, studies, suite, tuning
from seqbench.errors import InputError
from seqbench.memory import keep_freed_memory
from seqbench.notices import log, on_standard_error

app = typer.Typer(
    help="A benchmark of whether a network gets better or worse at learning as tasks go by.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(runs.list_, runs.show, runs.run, suite.suite, runs.score, runs.check),
    *(studies.study, tuning.tune, studies.pack, studies.report, studies.compare),
    *(entries.submit, entries.validate, entries.verify, entries.leaderboard),
):
    app.command(_command.__name__.rstrip("_"))(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"seqbench {version('seqbench')}")
        raise typer.Exit


@app.callback()
def _options(
    show_version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. Bad input prints one message, and exits with status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Line buffering reports a full disk while the command can still handle the error. The error
        # handler keeps a name that cannot be encoded from stopping the command.
        errors = "backslashreplace" if sys.stdout.errors == "strict" else sys.stdout.errors
        sys.stdout.reconfigure(line_buffering=True, errors=errors)
    keep_freed_memory()
    with on_standard_error():
        try:
            app(prog_name="seqbench")
        except InputError as error:
            log.error("Error: %s", error)
        except OSError as error:
            if not _is_ours(error):
                raise
            log.error(
                "Error: Cannot use %s: %s. Check its permissions, and the free space on its disk.",
                *(error.filename or "a file", error.strerror or error),
            )
            _drop_unwritable_output()
    sys.exit(2)


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written, or Python would fail on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_ours(error: OSError) -> bool:
    """Return whether the error arose outside the user's code, so that it needs no traceback."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    packages = {name.partition(".")[0] for name in modules}
    return packages <= {"seqbench", "typer", "click", "filelock", *sys.stdlib_module_names}
