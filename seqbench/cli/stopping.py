"""What Ctrl-C does to a command that runs agents."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from seqbench.notices import log


@contextmanager
def stoppable(if_stopped: str) -> Iterator[None]:
    """On Ctrl-C or SIGTERM, print the message `if_stopped` and exit with status 130."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        log.warning(if_stopped)
        raise typer.Exit(130) from None
    except EOFError:  # Typer would take it for a closed prompt, and hide the agent's traceback
        traceback.print_exc()
        raise typer.Exit(1) from None
    finally:
        signal.signal(signal.SIGTERM, before)
