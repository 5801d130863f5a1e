"""The options that every scenario has. A family and a source each add their own."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Amount = Annotated[int, Field(ge=1, le=10**8)]


def word(value: Any) -> Any:
    """A name as people type it, in any case; "none" for no value."""
    plain = value.strip().lower() if isinstance(value, str) else value
    return None if plain == "none" else plain


class Options(BaseModel):
    """A pydantic model. A field's docstring is its help in `seqbench list ID`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    batch_size: Amount = 50
    """The most images in a training batch."""
    train_size: Amount = 24_000
    """Training images."""
    validation_size: Amount = 1_000
    """Images of a check."""
    test_size: Amount = 2_000
    """Images of a test."""
    data_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Draws other scenes, or another subset of a data set."""

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "train": self.train_size,
            "validation": self.validation_size,
            "test": self.test_size,
        }
