"""What an agent says about itself through its optional `info()` method."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, JsonValue, ValidationError, field_validator

from seqbench.errors import InputError, first_fault


class Info(BaseModel):
    """The result of an agent's `info()`. docs/agents.md describes its keys; others are ignored."""

    network: str | None = None
    activity: dict[str, dict[str, float]] | None = None
    examples_passed: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    settings: dict[str, JsonValue] = {}
    rule: str | None = None

    @field_validator("activity")
    @classmethod
    def _finite(cls, activity: dict[str, dict[str, float]] | None) -> Any:
        """Replace infinite and NaN counts, which could not be saved in the record."""
        return {
            method: {what: float(np.nan_to_num(amount)) for what, amount in counts.items()}
            for method, counts in (activity or {}).items()
        } or None


def info_of(agent: Any) -> Info:
    """Call the agent's `info()`, unless it has none or uses that name for something else."""
    method = getattr(agent, "info", None)
    try:
        inspect.signature(method).bind()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return Info()
    result = method()  # type: ignore[misc]
    try:
        return Info.model_validate(dict(result) if isinstance(result, Mapping) else {})
    except ValidationError as error:
        raise InputError(f"The agent's info() cannot be recorded ({first_fault(error)}).") from None


def summed(infos: Sequence[Info]) -> Info:
    """Return the last of several instances' facts, with the counts summed over all of them."""
    activity: dict[str, Counter[str]] = defaultdict(Counter)
    for info in infos:
        for method, counts in (info.activity or {}).items():
            activity[method].update(counts)
    passed = [info.examples_passed for info in infos]
    total = None if None in passed else sum(filter(None, passed))
    totals = {"activity": activity, "examples_passed": total}
    return Info.model_validate(infos[-1].model_dump() | totals)
