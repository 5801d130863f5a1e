"""Scenarios as Gymnasium environments. docs/gymnasium.md describes the spaces."""

import math
import os
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from seqbench.agent import Stage
from seqbench.engine import events as on
from seqbench.engine.answers import checked_logits
from seqbench.engine.batches import BatchMaker
from seqbench.engine.machine import Run
from seqbench.engine.plan import Plan, batch_slices, spans
from seqbench.engine.scenario import Scenario, checked_seed
from seqbench.errors import InputError, require_known, unknown
from seqbench.records.record import AgentInfo, Seconds
from seqbench.registry import make
from seqbench.runner.recording import describe_platform, make_record

Observation = dict[str, Any]
Info = dict[str, Any]

_CPU = torch.device("cpu")
_LOGIT_BOUND = 1e4
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 4}
_RESET_NEEDED = "The run is over, or has not begun. Call reset()."


@cache
def _survive_forks() -> None:
    """An asynchronous vector environment forks, and torch's threads would hang the child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _tasks_per_step(plan: Plan) -> int:
    """Return the most tasks that one step asks about. An online plan asks about one at a time."""
    return 1 if plan.online else len(plan.order)


class _Env(gymnasium.Env[Observation, Any]):
    def __init__(self, scenario: Scenario, render_mode: str | None) -> None:
        self.metadata = dict(_METADATA)
        if render_mode not in (None, "rgb_array"):
            raise unknown("render mode", render_mode, ["rgb_array"])
        self.scenario, self.render_mode = scenario, render_mode
        _survive_forks()
        self._batches = BatchMaker(scenario, _CPU)
        self.agent_spec = self._batches.spec  # what an agent would be given; Gymnasium owns `spec`

    def _run_seed(self, seed: int | None, options: dict[str, Any] | None) -> int:
        """Return the run's seed. A random one is at least 1000, as lower ones are for results."""
        if options:
            raise InputError(
                "reset() takes no options. Pass the scenario's options to gymnasium.make."
            )
        super().reset(seed=None if seed is None else checked_seed(seed))
        return int(self.np_random.integers(1000, 2**31) if seed is None else seed)


class BatchEnv(_Env):
    """An environment in which a step answers one batch, and an episode is a whole run.

    The last step's `info["record"]` holds the run's record.
    """

    def __init__(self, scenario: Scenario, render_mode: str | None, agent_name: str) -> None:
        plan = scenario.plan(0)
        needs = {"probe": scenario.probes, "meta_test": scenario.asks_to_adapt}
        for option, is_set in (needs | {"control": plan.restarts or plan.agent_per_task}).items():
            if is_set:
                raise InputError(
                    f"{option} needs a second agent, which an environment cannot make. "
                    "Use seqbench.run, or drop the option."
                )
        super().__init__(scenario, render_mode)
        spec = self.agent_spec
        rows = min(scenario.chunk_size, max(map(len, scenario.data.splits.values())))
        rows = scenario.chunk_size if plan.online else rows  # an online batch may repeat an image
        self._grid = (rows, _tasks_per_step(plan))
        self.observation_space = spaces.Dict(
            images=spaces.Box(0, 1, (rows, *spec.image_shape), np.float32),
            tasks=spaces.Box(-1, spec.n_tasks - 1, self._grid[1:], np.int64),
            mask=spaces.MultiBinary(self._grid),
            training=spaces.Discrete(2),
            stage=spaces.Discrete(len(spans(plan)) + 1),
            stage_trials=spaces.Box(-1, 2**62, (1,), np.int64),
            last_stage=spaces.Discrete(2),
        )
        self._answers = (*self._grid, spec.n_classes)
        self.action_space = spaces.Box(-_LOGIT_BOUND, _LOGIT_BOUND, self._answers, np.float32)
        self._agent_name = agent_name
        self._event: on.Train | on.Ask | None = None
        self._images = np.zeros((rows, *spec.image_shape), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start a new run, and return its first batch."""
        self._started, self._outside = time.perf_counter(), 0.0
        self._run = Run(self.scenario, self._run_seed(seed, options), _CPU)
        if _tasks_per_step(self._run.plan) > self._grid[1]:
            raise InputError("An environment needs as many tasks on every seed as on seed 0.")
        self._events, self._stage = self._run.events(), Stage(0, (), None, False)
        return self._advance(), self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Take the logits for the current batch, and return the next batch.

        After a training batch, the reward is its accuracy and `info["labels"]` has its labels.
        """
        if self._event is None:
            raise ResetNeeded(_RESET_NEEDED)
        self._outside += time.perf_counter() - self._handed_over
        logits = checked_logits(action, self._answers, self._asked)
        reward, info = 0.0, self._info()
        if isinstance(self._event, on.Ask):
            self._event.logits = logits[: len(self._event.images), : len(self._event.tasks)]
        if batch := self._event.batch:
            info["labels"][self._places] = labels = batch.labels.numpy()
            info["ids"][batch.image_index.numpy()] = batch.ids.numpy()
            reward = float((logits[self._places].argmax(-1) == labels).mean())
        observation = self._advance()
        if self._event is not None:
            return observation, reward, False, False, info
        seconds = Seconds(agent=self._outside, total=time.perf_counter() - self._started)
        agent, where = AgentInfo(name=self._agent_name), describe_platform("gymnasium", _CPU)
        info["record"] = make_record(self._run, agent, where, seconds)
        complete = self._run.status == "complete"
        return observation, reward, complete, not complete, info

    def _info(self) -> Info:
        labels, ids = np.full(self._grid, -1, np.int64), np.full(self._grid[0], -1, np.int64)
        return {"labels": labels, "ids": ids, "seed": self._run.seed}

    def _advance(self) -> Observation:
        # In an online run, the prediction that precedes a training batch is that batch's step.
        self._event, is_online = None, self._run.plan.online
        for event in self._events:
            if isinstance(event, on.BeginStage):
                self._stage = event.stage
            elif isinstance(event, on.Ask) or (isinstance(event, on.Train) and not is_online):
                self._event = event
                break
        self._asked = np.zeros(self._grid, bool)
        tasks, images = np.full(self._grid[1], -1, np.int64), self._images[:0]
        batch = self._event.batch if self._event else None
        if isinstance(self._event, on.Ask) and batch is None:
            images, columns = self._event.images.numpy(), self._event.tasks.numpy()
            tasks[: len(columns)] = columns
            self._asked[: len(images), : len(columns)] = True
        elif batch is not None:
            images = batch.distinct_images.numpy()
            tasks[: len(self._stage.tasks)] = self._stage.tasks
            own = (batch.tasks.numpy()[:, None] == tasks).argmax(1)
            self._places = batch.image_index.numpy(), own  # each trial's row and column
            self._asked[self._places] = True
        if padding := self._grid[0] - len(images):
            images = np.pad(images, [(0, padding), (0, 0), (0, 0), (0, 0)])
        self._images, self._handed_over = images, time.perf_counter()
        return {
            "images": images,
            "tasks": tasks,
            "mask": self._asked.astype(np.int8),
            "training": np.int64(batch is not None),
            "stage": np.int64(self._stage.number),
            "stage_trials": np.array([self._stage.n_trials or -1], np.int64),
            "last_stage": np.int64(self._stage.is_last),
        }

    def render(self) -> Any:
        """Return up to 25 images of the current batch as a grid."""
        return (
            _picture(np.rint(self._images[:25] * 255).astype(np.uint8))
            if self.render_mode
            else None
        )


class TrialEnv(_Env):
    """An environment in which a step answers one training trial.

    It has no validation or test, and therefore makes no record.
    """

    def __init__(self, scenario: Scenario, render_mode: str | None) -> None:
        plan = scenario.plan(0)
        if plan.restarts or plan.agent_per_task:
            raise InputError("control needs a new agent, which an environment cannot make.")
        if any(stage.n_trials is None for stage in plan.stages):
            raise InputError(
                f"The stages of {scenario.id} end according to validation results, which the "
                "one-trial view lacks. Use a scenario with stages of fixed length, or the "
                "default view."
            )
        super().__init__(scenario, render_mode)
        spec = self.agent_spec
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, spec.image_shape, np.uint8), task=spaces.Discrete(spec.n_tasks)
        )
        self.action_space = spaces.Discrete(spec.n_classes)
        self._image = np.zeros(spec.image_shape, np.uint8)
        self._label: int | None = None

    def _play(self) -> Iterator[tuple[NDArray[np.uint8], int, int, int]]:
        plan = self.scenario.plan(self._seed)
        for stage in range(1, len(plan.stages) + 1):
            for epoch in range(1, plan.most_epochs(stage) + 1):
                trials = plan.epoch(stage, epoch)
                parts = batch_slices(len(trials.ids), self.scenario.rules.batch_size)
                for batch in self._batches.batches(trials, parts, plan.transform(stage)):
                    images = batch.images.mul(255).round().byte().numpy()
                    for n, (task, label) in enumerate(
                        zip(batch.tasks.tolist(), batch.labels.tolist(), strict=True)
                    ):
                        yield images[n], task, label, stage if plan.announced else 1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Start a new run, and return its first trial."""
        self._seed = self._run_seed(seed, options)
        self._trials = self._play()
        self._image, self._task, self._label, self._stage = next(self._trials)
        return self._observe(), {"label": -1, "stage": self._stage, "seed": self._seed}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Take a class for the current trial, reward it with 1 or 0, and return the next trial."""
        if self._label is None:
            raise ResetNeeded(_RESET_NEEDED)
        if not self.action_space.contains(action):
            raise InputError(f"The action {action!r:.40} is not a class of {self.action_space}.")
        reward = float(int(action) == self._label)
        info = {"label": self._label, "stage": self._stage, "seed": self._seed}
        end = (np.zeros_like(self._image), self._task, None, self._stage)
        self._image, self._task, self._label, self._stage = next(self._trials, end)
        return self._observe(), reward, self._label is None, False, info

    def _observe(self) -> Observation:
        return {"image": self._image.copy(), "task": np.int64(self._task)}

    def render(self) -> Any:
        """Return the current image in RGB."""
        return _picture(self._image[None]) if self.render_mode else None


def _picture(images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Arrange images [N, C, H, W] in one square grid [H', W', 3]."""
    n, channels, height, width = images.shape
    side = math.ceil(math.sqrt(n))
    cells = np.pad(images, [(0, side**2 - n), (0, 0), (0, 0), (0, 0)]).repeat(3 // channels, 1)
    grid = cells.reshape(side, side, 3, height, width).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(grid.reshape(side * height, side * width, 3))


def make_env(
    scenario: str,
    view: str = "batch",
    render_mode: str | None = None,
    agent_name: str = "unnamed",
    **options: Any,
) -> BatchEnv | TrialEnv:
    """Make the environment of a scenario. `gymnasium.make` calls this.

    Args:
        scenario: The scenario's id.
        view: "batch" for one batch per step, or "trial" for one training trial per step.
        render_mode: "rgb_array" or None.
        agent_name: The name that the run's record gives the agent.
        **options: The scenario's options.
    """
    require_known("view", view, ("batch", "trial"))
    made = make(scenario, **options)
    return (
        BatchEnv(made, render_mode, agent_name) if view == "batch" else TrialEnv(made, render_mode)
    )


make_env.metadata = _METADATA  # type: ignore[attr-defined]  # gymnasium.make reads the modes here
