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
    """The options of the path scenarios."""

    steps: Annotated[int, Field(ge=2, le=100)] = 2
    """The number of severities through which a transformation fades, counting both ends."""
    epochs: Amount = 20
    """The number of epochs in the clean stage."""
    degraded_epochs: Annotated[Amount | None, BeforeValidator(word)] = None
    """The number of epochs that the degraded stages share. By default the same as `epochs`."""
    full_budget: bool = False
    """Whether each degraded stage gets all of those epochs, instead of a share."""
    control: Annotated[Literal["scratch", "equal"] | None, BeforeValidator(word)] = None
    """A control run: scratch has only the clean stage; equal has clean images in every stage."""
    second: Annotated[Literal["blur", "contrast", "shift"] | None, BeforeValidator(word)] = None
    """A second transformation, which fades after the first."""
    diagonal: bool = False
    """Whether both transformations fade together."""
    transform: Own = None
    """Your own transformation instead: a function of (images, severity), or file.py:function."""

    @model_validator(mode="after")
    def _diagonal_needs_two(self) -> Self:
        if self.diagonal and not self.second:
            raise ValueError("diagonal needs a second transformation, such as second=shift")
        return self
