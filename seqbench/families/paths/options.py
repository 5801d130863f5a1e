"""The options of a graded path."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from seqbench.families.paths.own_transform import OwnTransform
from seqbench.options import Amount, Options, word


def _own(value: Any) -> OwnTransform | None:
    if isinstance(value, OwnTransform):
        return value
    return None if word(value) is None else OwnTransform.of(value)


Own = Annotated[
    Any, PlainValidator(_own), PlainSerializer(lambda own: own and own.label, str | None)
]


class PathOptions(Options):
    steps: Annotated[int, Field(ge=2, le=100)] = 2
    """Severities on each leg of the path, the first and the clean one included."""
    epochs: Amount = 20
    """Epochs of the clean stage."""
    degraded_epochs: Annotated[Amount | None, BeforeValidator(word)] = None
    """Epochs that the stages before the clean one share. By default `epochs`."""
    full_budget: bool = False
    """Give each earlier stage all those epochs, and not a share."""
    control: Annotated[Literal["scratch", "equal"] | None, BeforeValidator(word)] = None
    """scratch: the clean stage alone. equal: every stage, but on clean images."""
    second: Annotated[Literal["blur", "contrast", "shift"] | None, BeforeValidator(word)] = None
    """A second transformation, which fades after the id's own."""
    diagonal: bool = False
    """Fade both transformations together."""
    transform: Own = None
    """Your own, in place of the id's: a function of (images, severity), or file.py:function."""

    @model_validator(mode="after")
    def _diagonal_needs_two(self) -> Self:
        if self.diagonal and not self.second:
            raise ValueError("diagonal needs a second transformation, such as second=shift")
        return self
