"""The options of a stream."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from seqbench.options import Amount, Options, word

MOST_TASKS = 100_000


class StreamOptions(Options):
    """The options of every stream. A stream of your own may add some in a subclass."""

    tasks: Annotated[int, Field(ge=1, le=MOST_TASKS)] = 100
    """Tasks in the stream."""
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 1
    """Passes over a task's images."""
    trials: Annotated[Amount | None, BeforeValidator(word)] = None
    """Trials of a task, in place of `epochs`."""
    vary: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share by which the tasks of an unannounced stream may be shorter or longer."""
    control: Annotated[Literal["scratch", "announced"] | None, BeforeValidator(word)] = None
    """scratch: a new agent for each task. announced: the hidden boundaries are told."""


class WarmStartOptions(StreamOptions):
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Of the training images, in the first task. It grows evenly to all in the last."""


class PatternOptions(StreamOptions):
    patterns: Annotated[int, Field(ge=2, le=100)] = 10
    """Classes in a task."""
