"""The raw counts and sums that a run observes, from which every metric is computed."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Count = Annotated[int, Field(ge=0, lt=2**53)]
Positive = Annotated[Count, Field(gt=0)]

TEMPERATURES = tuple(2 ** (k / 6) for k in range(-12, 19))  # divisors of the logits, from ¼ to 8


class Model(BaseModel):
    """The base of stored models. It refuses unknown fields, loose types and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Tally(Model):
    """The results of one validation or test. Each list has an item for each column.

    A column is one task, scored on a set of images. In an online run a tally may have no columns,
    for example if a task has no held-out images.
    """

    n: Count  # the number of images in the largest column
    counts: list[Positive] | None = None  # the number in each column, if they differ
    correct: list[Count]
    loss: list[Annotated[float, Field(ge=0)]]  # sums of cross-entropy, in nats
    auc: list[Annotated[float, Field(ge=0, le=1)] | None] | None = None
    scaled: list[list[Annotated[float, Field(ge=0)]]] | None = None  # `loss` at the TEMPERATURES

    @model_validator(mode="after")
    def _possible(self) -> Self:
        lists = (self.loss, self.auc, self.counts, self.scaled)
        if any(each is not None and len(each) != len(self.correct) for each in lists):
            raise ValueError("its lists have different numbers of columns")
        if any(len(each) != len(TEMPERATURES) for each in self.scaled or ()):
            raise ValueError("it does not have a loss for each temperature")
        if max(self.sizes, default=0) != self.n or 0 in self.sizes:
            raise ValueError("n is not the count of the largest column")
        if any(right > n for right, n in zip(self.correct, self.sizes, strict=True)):
            raise ValueError("more right answers than images")
        return self

    @property
    def sizes(self) -> list[int]:
        """The number of images in each column."""
        return self.counts or [self.n] * len(self.correct)

    @property
    def accuracy(self) -> list[float]:
        """The accuracy of each column."""
        return [right / n for right, n in zip(self.correct, self.sizes, strict=True)]

    @property
    def mean_loss(self) -> list[float]:
        """The mean cross-entropy of each column, in nats."""
        return [total / n for total, n in zip(self.loss, self.sizes, strict=True)]

    def exceeds(self, criterion: float) -> list[bool]:
        """Return for each column whether its accuracy is above the criterion."""
        return [accuracy > criterion for accuracy in self.accuracy]


class Check(Model):
    """The validation at the end of an epoch."""

    trials: list[Count]  # for each validated task, counted from the start of the stage
    validation: Tally
    test: Tally | None = None  # only if the plan asks for a test here


class ColumnInfo(Model):
    """What one column of the tests scores."""

    task: Count
    # the stage whose data it uses, if the task does not determine that
    stage: Positive | None = None


class StageLog(Model):
    """The observations of one stage."""

    tasks: list[Count]  # the tasks that are validated, oldest first
    probe: list[Tally] | None = None  # the older tasks, before the first probe step and after each
    checks: list[Check] = []
    revisits: Count = 0  # trials that the agent looked at again in `end_stage`
    test: Tally | None = None  # None until the stage has ended
    columns: list[ColumnInfo] | None = None  # its test's columns, if they differ from the run's
    diagnostics: dict[str, float | None] | None = None

    @property
    def trials(self) -> int:
        """The number of trials from the start of the stage to its latest validation."""
        return sum(self.checks[-1].trials) if self.checks else 0


class Online(Model):
    """The results of predicting each training trial before learning from it.

    Each list has an item for each segment of the run, which is usually one task.
    """

    trials: list[Positive] = []
    correct: list[Count] = []
    loss: list[Annotated[float, Field(ge=0)]] = []  # sums of cross-entropy, in nats

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not len(self.trials) == len(self.correct) == len(self.loss):
            raise ValueError("its lists have different numbers of segments")
        if any(right > n for right, n in zip(self.correct, self.trials, strict=True)):
            raise ValueError("more right answers than trials")
        return self

    @property
    def accuracy(self) -> list[float]:
        """The accuracy in each segment."""
        return [right / n for right, n in zip(self.correct, self.trials, strict=True)]

    def add(self, segment: int, trials: int, correct: int, loss: float) -> None:
        """Add a batch's results to the last segment, or start the next. Segments count from 1."""
        if segment > len(self.trials):
            self.trials.append(0)
            self.correct.append(0)
            self.loss.append(0.0)
        self.trials[-1] += trials
        self.correct[-1] += correct
        self.loss[-1] = round(self.loss[-1] + loss, 6)


class Observations(Model):
    """Everything that was measured during a run."""

    order: list[Count]
    columns: list[ColumnInfo]
    before: Tally | None = None  # the test before any training
    stages: list[StageLog] = []
    online: Online | None = None  # if the agent answers each batch before it learns from it

    def tested(self, stage: int) -> list[ColumnInfo]:
        """Return the columns of the test after this stage, which counts from 1."""
        own = self.stages[stage - 1].columns if stage <= len(self.stages) else None
        return self.columns if own is None else own

    def column(self, stage: int, task: int) -> int | None:
        """Return the column of this stage's test that scores the task, or None if there is none.

        If several do, prefer the latest that does not belong to a later stage.
        """
        columns = self.tested(stage)
        own = [n for n, column in enumerate(columns) if column.task == task]
        if self.online:  # an online run's last column is the task in progress
            return own[-1] if own else None
        so_far = [n for n in own if (columns[n].stage or 0) <= stage]
        return so_far[-1] if so_far else next(iter(own), None)
