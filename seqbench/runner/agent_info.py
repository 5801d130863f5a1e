"""What an agent says about itself through its optional `info()` method."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, JsonValue, ValidationError, field_validator

from seqbench.errors import InputError, first_fault


class Info(BaseModel):
    """docs/agents.md describes the keys. Others are ignored."""

    network: str | None = None
    activity: dict[str, dict[str, float]] | None = None
    examples_passed: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    settings: dict[str, JsonValue] = {}
    rule: str | None = None

    @field_validator("activity")
    @classmethod
    def _finite(cls, activity: dict[str, dict[str, float]] | None) -> Any:
        """A count that has overflowed must not cost the run its record."""
        return {
            method: {what: float(np.nan_to_num(amount)) for what, amount in counts.items()}
            for method, counts in (activity or {}).items()
        } or None


def info_of(agent: Any) -> Info:
    """An agent may use the name `info` for something else, such as a method that logs."""
    method = getattr(agent, "info", None)
    try:
        inspect.signature(method).bind()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return Info()
    said = method()  # type: ignore[misc]
    try:
        return Info.model_validate(dict(said) if isinstance(said, Mapping) else {})
    except ValidationError as error:
        raise InputError(f"The agent's info() cannot be recorded ({first_fault(error)}).") from None
