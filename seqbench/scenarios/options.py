"""Every scenario option, with its range. The defaults are those of the Small size."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from seqbench.scenarios.curricula import allocate, canonical


def _word(value: Any) -> Any:
    """A name as people type it, in any case; "none" for no value."""
    word = value.strip().lower() if isinstance(value, str) else value
    return None if word == "none" else word


Amount = Annotated[int, Field(ge=1, le=10**8)]
Side = Annotated[int, Field(ge=8, le=2048)]
Criterion = Annotated[float, Field(gt=0, lt=1)]
Stages = Annotated[int, Field(ge=1, le=10)]


class Options(BaseModel):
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


class SceneOptions(Options):
    width: Side = 64
    """Of the pictures, in pixels."""
    height: Side = 48
    """Of the pictures, in pixels."""
    epoch_size: Amount = 2_000
    """Images shown between two checks."""

    @model_validator(mode="after")
    def _no_image_twice(self) -> Self:
        if self.epoch_size > self.train_size:
            raise ValueError(
                f"epoch_size ({self.epoch_size}) must not exceed train_size ({self.train_size}), "
                "since no image occurs twice in an epoch"
            )
        return self


class RetentionOptions(SceneOptions):
    stages: Stages = 10
    """Tasks to learn."""
    epochs: Amount = 10
    """Epochs in each stage."""


class CriterionOptions(SceneOptions):
    criterion: Criterion = 0.95
    """The validation accuracy that every active task must exceed."""
    max_epochs: Amount = 250
    """A stage that has not ended after this many epochs censors the run."""
    meta_test: bool = False
    """Let the agent adapt to labelled support trials before it is scored."""
    support_size: Amount = 1_000
    """Images kept apart for meta-testing."""

    @property
    def sizes(self) -> dict[str, int]:
        return super().sizes | ({"support": self.support_size} if self.meta_test else {})


class MasteryOptions(CriterionOptions):
    stages: Stages = 10
    """Tasks to master."""
    curriculum: Annotated[str, AfterValidator(canonical)] = "baseline"
    """baseline, ratio:K or power:A."""
    fixed_budget: Amount = 1_000
    """Trials of a task after which its fixed-budget accuracy is read."""
    probe: bool = False
    """Measure forgetting on a copy of the agent at the start of each later stage."""
    probe_step: Amount = 100
    """Trials in each of the probe's 30 steps."""

    @model_validator(mode="after")
    def _every_task_trains(self) -> Self:
        for stage in range(1, self.stages + 1):
            if 0 in allocate(self.curriculum, stage, self.epoch_size):
                raise ValueError(
                    f"an epoch_size of {self.epoch_size} leaves a task of stage {stage} without "
                    f"trials under the curriculum {self.curriculum}; raise it, or flatten the "
                    "curriculum"
                )
        if self.probe and self.probe_step > self.train_size:
            raise ValueError(f"probe_step must not exceed train_size ({self.train_size})")
        return self


class PathOptions(Options):
    steps: Annotated[int, Field(ge=2, le=100)] = 2
    """Severities on each leg of the path, the first and the clean one included."""
    epochs: Amount = 20
    """Epochs of the clean stage. The stages before it share as many."""
    full_budget: bool = False
    """Give every stage `epochs` epochs."""
    control: Annotated[Literal["scratch", "equal"] | None, BeforeValidator(_word)] = None
    """scratch: the clean stage alone. equal: every stage, but on clean images."""
    second: Annotated[Literal["blur", "contrast", "shift"] | None, BeforeValidator(_word)] = None
    """A second transformation, which fades after the id's own."""
    diagonal: bool = False
    """Fade both transformations together."""

    @model_validator(mode="after")
    def _diagonal_needs_two(self) -> Self:
        if self.diagonal and not self.second:
            raise ValueError("diagonal needs a second transformation, such as second=shift")
        return self


# Where data lies is no rule of the protocol, and no record holds it: the fingerprint stands for it.


class PublicPathOptions(PathOptions):
    data_dir: Path | None = Field(None, exclude=True)
    """A folder with the data set's files, packed or not. The default is the cache."""
    download: bool = Field(False, exclude=True)
    """Fetch the files if they are not there."""


class OwnPathOptions(PathOptions):
    data: Any = Field(None, exclude=True, repr=False)
    """A folder of class folders, an .npz file, or a Dataset of (image, label)."""
    image_size: Side = 32
    """Images are cropped to a square and resized to this side."""
