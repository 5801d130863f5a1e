"""What a run says comes next. An adapter acts on each event before it asks for another."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from seqbench.agent import Batch, Stage
from seqbench.engine.shown import Shown
from seqbench.records.observations import StageLog


@dataclass
class BeginStage:
    """A stage begins."""

    stage: Stage


class Restart:
    """From now on, every event is for a new agent."""


@dataclass
class EndStage:
    """A stage has ended, and the agent may look at its training examples again."""

    stage: Stage
    shown: Shown


@dataclass
class Train:
    """The agent learns from this batch."""

    batch: Batch
    run_waits_next: bool = False  # the run will then read the latest online answers from the device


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
    """From now on, answers come from the agent itself again."""


class BeginProbe:
    """Until `EndProbe`, every event is for a copy of the agent."""


class EndProbe:
    """From now on, every event is for the agent itself again."""


@dataclass
class Diagnose:
    """The adapter may set `numbers` about the agent on these images."""

    images: Tensor
    numbers: dict[str, float | None] | None = None


@dataclass
class Checked:
    """A validation has been added to the stage's log."""

    stage: Stage
    log: StageLog


@dataclass
class Pause:
    """The run can be resumed from this moment."""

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
