"""What a scenario observed: counts and sums, from which every metric is computed."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Count = Annotated[int, Field(ge=0, lt=2**53)]
Positive = Annotated[Count, Field(gt=0)]

TEMPERATURES = tuple(2 ** (k / 6) for k in range(-12, 19))  # that divide the logits: ¼ to 8


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Tally(Model):
    """The marked answers of a check or test, with an entry for each column.

    In an online run it may have no column, as where a task has no held-out images.
    """

    n: Count  # the images of the largest column
    counts: list[Positive] | None = None  # those of each, if they differ
    correct: list[Count]
    loss: list[Annotated[float, Field(ge=0)]]  # sums of cross-entropy, in nats
    auc: list[Annotated[float, Field(ge=0, le=1)] | None] | None = None
    scaled: list[list[Annotated[float, Field(ge=0)]]] | None = None  # `loss` at the TEMPERATURES

    @model_validator(mode="after")
    def _possible(self) -> Self:
        lists = (self.loss, self.auc, self.counts, self.scaled)
        if any(each is not None and len(each) != len(self.correct) for each in lists):
            raise ValueError("columns of unequal number")
        if any(len(each) != len(TEMPERATURES) for each in self.scaled or ()):
            raise ValueError("not a loss for each temperature")
        if max(self.sizes, default=0) != self.n or 0 in self.sizes:
            raise ValueError("n is not the count of the largest column")
        if any(right > n for right, n in zip(self.correct, self.sizes, strict=True)):
            raise ValueError("more right answers than images")
        return self

    @property
    def sizes(self) -> list[int]:
        """The images of each column."""
        return self.counts or [self.n] * len(self.correct)

    @property
    def accuracy(self) -> list[float]:
        return [right / n for right, n in zip(self.correct, self.sizes, strict=True)]

    @property
    def mean_loss(self) -> list[float]:
        return [total / n for total, n in zip(self.loss, self.sizes, strict=True)]

    def exceeds(self, criterion: float) -> list[bool]:
        return [accuracy > criterion for accuracy in self.accuracy]


class Check(Model):
    """The end of an epoch."""

    trials: list[Count]  # of each checked task, since the stage began
    validation: Tally
    test: Tally | None = None  # where the plan asks for one


class ColumnInfo(Model):
    """A column of the tests."""

    task: Count
    stage: Positive | None = None  # whose data it scores, where the task alone does not say so


class StageLog(Model):
    tasks: list[Count]  # those checked, oldest first
    probe: list[Tally] | None = None  # the older tasks, before the first probe step and after each
    checks: list[Check] = []
    revisits: Count = 0  # trials that the agent looked at again in `end_stage`
    test: Tally | None = None  # None until the stage has ended
    columns: list[ColumnInfo] | None = None  # of its test, where they are not the run's
    diagnostics: dict[str, float | None] | None = None

    @property
    def trials(self) -> int:
        return sum(self.checks[-1].trials) if self.checks else 0


class Online(Model):
    """The answers given to training trials before their labels, with an entry for each segment."""

    trials: list[Positive] = []
    correct: list[Count] = []
    loss: list[Annotated[float, Field(ge=0)]] = []  # sums of cross-entropy, in nats

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not len(self.trials) == len(self.correct) == len(self.loss):
            raise ValueError("segments of unequal number")
        if any(right > n for right, n in zip(self.correct, self.trials, strict=True)):
            raise ValueError("more right answers than trials")
        return self

    @property
    def accuracy(self) -> list[float]:
        return [right / n for right, n in zip(self.correct, self.trials, strict=True)]

    def add(self, segment: int, trials: int, correct: int, loss: float) -> None:
        """To the last segment, or to the next. They count from 1."""
        if segment > len(self.trials):
            self.trials.append(0)
            self.correct.append(0)
            self.loss.append(0.0)
        self.trials[-1] += trials
        self.correct[-1] += correct
        self.loss[-1] = round(self.loss[-1] + loss, 6)


class Observations(Model):
    order: list[Count]
    columns: list[ColumnInfo]
    before: Tally | None = None  # the test before any training
    stages: list[StageLog] = []
    online: Online | None = None  # if the agent answers each batch before it learns from it

    def tested(self, stage: int) -> list[ColumnInfo]:
        """The columns of the test after this stage, from 1."""
        own = self.stages[stage - 1].columns if stage <= len(self.stages) else None
        return self.columns if own is None else own

    def column(self, stage: int, task: int) -> int | None:
        """The column of this stage's test that is nearest to a task as the stage knew it."""
        columns = self.tested(stage)
        own = [n for n, column in enumerate(columns) if column.task == task]
        if self.online:  # whose tests end with the task in progress
            return own[-1] if own else None
        so_far = [n for n in own if (columns[n].stage or 0) <= stage]
        return so_far[-1] if so_far else next(iter(own), None)
