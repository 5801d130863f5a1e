"""The options of mastery and its variants. The defaults are those of the Small v0 ids."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seqbench.data.scenes.features import FEATURES
from seqbench.data.scenes.variation import MOST_VARIATION
from seqbench.families.mastery.curricula import allocate, canonical
from seqbench.families.mastery.orders import task_ids
from seqbench.options import Amount, Options, word

STAGES = 10


def _names(value: Any) -> Any:
    """From "red, cube", from "[red, cube]", or from a list."""
    if not isinstance(value, str):
        return [str(each) for each in value] if isinstance(value, list | tuple) else value
    if value.strip().lower() == "none":
        return None
    return [name.strip().strip("'\"") for name in value.strip("[] ").split(",") if name.strip()]


Names = Annotated[Annotated[list[str], Field(min_length=1)] | None, BeforeValidator(_names)]
Variation = Annotated[
    Annotated[float, Field(ge=0, le=MOST_VARIATION)] | None,
    BeforeValidator(word),
    AfterValidator(lambda amount: amount or None),  # 0 and none are one run, with one spelling
]


class EpochOptions(Options):
    epoch_size: Amount = 2_000
    """Images shown between two checks."""


class OrderOptions(Options):
    order: Names = None
    """Names of tasks, such as red,cube,maze, in place of the seed's order. Each is a stage."""
    stages: Annotated[int, Field(ge=1, le=1000)] = STAGES
    """Tasks to learn."""

    @model_validator(mode="after")
    def _a_stage_for_each_task(self) -> Self:
        if self.order:
            asked = self.stages if "stages" in self.model_fields_set else len(self.order)
            if asked > len(self.order):
                raise ValueError(f"order has {len(self.order)} tasks for {asked} stages")
            vars(self).update(order=self.order[:asked], stages=asked)  # one spelling for each run
        return self


class _OnScenes(EpochOptions):
    variation: Variation = None
    """How much the poses, sizes, camera and light vary, from 0 (not at all) to 1.25."""

    @model_validator(mode="after")
    def _fits_the_scenes(self) -> Self:
        if self.epoch_size > self.train_size:
            raise ValueError(
                f"epoch_size ({self.epoch_size}) must not exceed train_size ({self.train_size}), "
                "since no image occurs twice in an epoch"
            )
        if getattr(self, "probe", False) and getattr(self, "probe_step", 0) > self.train_size:
            raise ValueError(f"probe_step must not exceed train_size ({self.train_size})")
        if order := getattr(self, "order", None):
            vars(self)["order"] = [FEATURES[task] for task in task_ids(order, FEATURES)]
        elif (stages := getattr(self, "stages", 1)) > STAGES:
            raise ValueError(
                f"stages={stages} must be less than or equal to {STAGES}, unless order names "
                "that many tasks"
            )
        return self


class RetentionOptions(_OnScenes, OrderOptions):
    epochs: Amount = 10
    """Epochs in each stage."""


class CriterionOptions(EpochOptions):
    criterion: Annotated[float, Field(gt=0, lt=1)] = 0.95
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


class SimultaneousOptions(_OnScenes, CriterionOptions):
    pass


class MasteryOptions(CriterionOptions, OrderOptions):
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
        return self


class SceneMasteryOptions(_OnScenes, MasteryOptions):
    pass
