"""What a scenario observed: counts and sums, from which every metric is computed."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from seqbench.features import FEATURES

Count = Annotated[int, Field(ge=0, lt=2**53)]
TaskId = Annotated[int, Field(ge=0, lt=len(FEATURES))]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Tally(Model):
    """Answers on `n` images, with one column per task (or, in a path's tests, per stage)."""

    n: Annotated[Count, Field(gt=0)]
    correct: list[Count] = Field(min_length=1)
    loss: list[Annotated[float, Field(ge=0)]]  # sums of cross-entropy, in nats
    auc: list[Annotated[float, Field(ge=0, le=1)] | None] | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if max(self.correct) > self.n:
            raise ValueError("more right answers than images")
        if {len(self.loss), len(self.auc or self.loss)} != {len(self.correct)}:
            raise ValueError("columns of unequal number")
        return self

    @property
    def accuracy(self) -> list[float]:
        return [right / self.n for right in self.correct]

    @property
    def mean_loss(self) -> list[float]:
        return [total / self.n for total in self.loss]

    def exceeds(self, criterion: float) -> list[bool]:
        return [accuracy > criterion for accuracy in self.accuracy]


class Check(Model):
    """The end of an epoch."""

    trials: list[Count]  # of each checked task, since the stage began
    validation: Tally
    test: Tally | None = None  # in a path's clean stage only


class StageLog(Model):
    tasks: list[TaskId]  # those checked, oldest first
    probe: list[Tally] | None = None  # the older tasks, before the first probe step and after each
    checks: list[Check] = []
    revisits: Count = 0  # trials that the agent looked at again in `end_stage`
    test: Tally | None = None  # None until the stage has ended
    diagnostics: dict[str, float | None] | None = None

    @property
    def trials(self) -> int:
        return sum(self.checks[-1].trials) if self.checks else 0


class Observations(Model):
    order: list[TaskId]
    before: Tally | None = None  # the test before any training
    stages: list[StageLog] = []
