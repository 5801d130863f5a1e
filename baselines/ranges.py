"""Annotations for a mechanism's options. seqbench refuses a value outside the range."""

from typing import Annotated, Literal

from pydantic import Field

__all__ = ["Count", "NonNegative", "Positive", "Share"]

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Precision = Literal["auto", "fp32", "bf16"]
