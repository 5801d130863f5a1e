"""What a run says comes next. An adapter acts on each event before it asks for another."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from seqbench.agent import Batch, Stage
from seqbench.engine.shown import Shown
from seqbench.records.observations import StageLog


@dataclass
class BeginStage:
    stage: Stage


class Restart:
    """From now on, every event is for a new agent."""


@dataclass
class EndStage:
    stage: Stage
    shown: Shown


@dataclass
class Train:
    batch: Batch


class BeforeCheck:
    """The training of an epoch, or of a probe's step, is over."""


@dataclass
class Ask:
    """The adapter sets `logits` [N, T, classes] for these images [N, C, H, W] and tasks [T].

    In an online run, a question about the training split is followed by its batch.
    """

    images: Tensor
    tasks: Tensor
    split: str
    logits: Any = None
    batch: Batch | None = None  # that follows. It is for the adapter, and not yet for the agent


@dataclass
class Adapt:
    """Until `Unadapt`, answers come from a throwaway predictor that has seen this support."""

    support: Batch


class Unadapt:
    pass


class BeginProbe:
    """Until `EndProbe`, every event is for a copy of the agent."""


class EndProbe:
    pass


@dataclass
class Diagnose:
    """The adapter may set `numbers` about the agent on these images."""

    images: Tensor
    numbers: dict[str, float | None] | None = None


@dataclass
class Checked:
    """A check has been added to the stage's log."""

    stage: Stage
    log: StageLog


@dataclass
class Pause:
    """A moment from which the run can be resumed."""

    stage_ended: bool


Event = (
    BeginStage
    | Restart
    | EndStage
    | Train
    | BeforeCheck
    | Ask
    | Adapt
    | Unadapt
    | BeginProbe
    | EndProbe
    | Diagnose
    | Checked
    | Pause
)
