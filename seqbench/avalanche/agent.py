"""An Avalanche strategy as an agent, so that it is scored under the scenario's own rules."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import product
from traceback import walk_tb
from typing import Any

import torch
from avalanche.benchmarks.utils.data_loader import ReplayDataLoader
from avalanche.core import BaseSGDPlugin
from avalanche.models import PNN, MultiTaskModule
from avalanche.models.packnet import PackNetPlugin
from avalanche.training.plugins import EvaluationPlugin, MIRPlugin, SynapticIntelligencePlugin
from avalanche.training.plugins.clock import Clock
from avalanche.training.templates.base_sgd import PeriodicEval
from torch import Tensor
from torch.utils.data import default_collate

from seqbench.agent import Batch, Spec, Stage
from seqbench.avalanche.answers import is_own, strategy_answer
from seqbench.avalanche.plugins import CopySnapshots
from seqbench.avalanche.streams import experience, stream
from seqbench.engine.shown import Shown
from seqbench.errors import InputError
from seqbench.usercode.files import is_users

_CHOOSING_DATA = ("make_train_dataloader", "train_dataset_adaptation", "_train_exp", "train")
_PASSED_ON = (InputError, MemoryError, torch.OutOfMemoryError)  # no fault of the strategy
_ADVICE = (
    "It cannot be scored under the scenario's rules; train it on seqbench.avalanche.benchmark."
)


def _refusing(method: Callable[..., None]) -> Callable[..., None]:
    """Turn a failure in Avalanche's code into a refusal. A user's error keeps its traceback."""

    @wraps(method)
    def guarded(agent: "StrategyAgent", *arguments: Any) -> None:
        try:
            method(agent, *arguments)
        except _PASSED_ON:
            raise
        except Exception as error:
            frames = [frame for frame, _ in walk_tb(error.__traceback__)]
            if any(is_users(f.f_globals.get("__name__", "")) for f in frames):
                raise
            raise InputError(
                f"{agent._name} failed in Avalanche's {frames[-1].f_code.co_name}() on the "
                f"scenario's batches ({error!r:.200}). {_ADVICE}"
            ) from error

    return guarded


def _acts_between_experiences(plugin: Any) -> bool:
    hook = getattr(type(plugin), "after_training_exp", BaseSGDPlugin.after_training_exp)
    is_bookkeeping = isinstance(plugin, Clock | EvaluationPlugin | PeriodicEval)
    return hook is not BaseSGDPlugin.after_training_exp and not is_bookkeeping


class StrategyAgent:
    """An agent that trains and answers with an Avalanche strategy.

    A stage is one experience of one epoch, and each of the scenario's batches is one iteration.
    The strategy's `train_epochs` and `eval_every` have no effect. `replayed` counts the trials
    that its replay buffer added to batches.
    """

    def __init__(self, spec: Spec, strategy: Any) -> None:
        self._name = type(strategy).__name__
        for method in _CHOOSING_DATA:
            if is_own(strategy, method):
                raise InputError(f"{self._name} chooses its own data in {method}(). {_ADVICE}")
        if any(isinstance(plugin, PackNetPlugin) for plugin in strategy.plugins):
            raise InputError(f"PackNet prunes between epochs, and a stage is one epoch. {_ADVICE}")
        for plugin in () if spec.announced else strategy.plugins:
            if _acts_between_experiences(plugin):
                raise InputError(
                    f"{type(plugin).__name__} acts when an experience ends, and this scenario "
                    "never says when a task does. Use an announced one."
                )
        if spec.n_tasks > 1 and not isinstance(strategy.model, MultiTaskModule):
            raise InputError(
                "Avalanche gives a plain module no task ids. Wrap a network of (images, tasks) in "
                "seqbench.avalanche.TaskConditioned, or use a MultiTaskModule."
            )
        self.strategy, self.model, self.replayed = strategy, strategy.model.to(spec.device), 0
        self._spec = spec
        self._stores: list[_Store] = []
        strategy.device = spec.device
        if any(isinstance(plugin, SynapticIntelligencePlugin) for plugin in strategy.plugins):
            strategy.plugins.insert(0, CopySnapshots())
        strategy.make_train_dataloader = lambda **_: None
        self._labels: dict[int, int] = {}  # of the tasks, for a model that wants them in order
        self._has_begun = False

    @_refusing
    def begin_stage(self, stage: Stage) -> None:
        """Start an experience, and let the model grow a head for each of the stage's tasks."""
        strategy = self.strategy
        strategy.is_training, strategy._eval_streams, strategy.dataloader = True, [], [None]
        strategy.model.train()
        if stage.number == 1:
            strategy._before_training()
        self._has_begun = True
        for task in stage.tasks if isinstance(strategy.model, PNN) else ():
            self._labels.setdefault(task, len(self._labels))
        tasks = self._labelled(stage.tasks)
        # Avalanche's heads refuse to grow for several tasks at once.
        grow = type(strategy).model_adaptation

        def grow_by_task(model: Any = None) -> Any:
            whole = strategy.experience
            for task in tasks:
                self._announce(stage, [task])
                model = grow(strategy, model)
            strategy.experience = whole
            return model

        def adapt(**options: Any) -> None:
            type(strategy).train_dataset_adaptation(strategy, **options)
            adapted.append(strategy.adapted_dataset)

        adapted: list[Any] = []
        self._announce(stage, tasks)
        strategy.model_adaptation, strategy.train_dataset_adaptation = grow_by_task, adapt
        try:
            strategy._before_training_exp()
        finally:
            del strategy.model_adaptation, strategy.train_dataset_adaptation
        if any(each is not strategy.adapted_dataset for each in adapted):
            raise InputError(f"{self._name} or a plugin changes its data set. {_ADVICE}")
        self._memories = []
        if isinstance(loader := strategy.dataloader, ReplayDataLoader):
            shares = [size / loader.batch_sizes[0] for size in loader.batch_sizes]
            self._memories = list(zip(loader.datasets, shares, strict=True))[1:]
        elif loader != [None]:
            raise InputError(f"A plugin of {self._name} chooses its own data. {_ADVICE}")
        strategy._before_training_epoch()
        self._seen: list[Tensor] = []

    @_refusing
    def learn(self, batch: Batch) -> None:
        """Run one training iteration on the batch and on examples from the strategy's buffer."""
        tasks = batch.tasks.new_tensor(self._labelled(batch.tasks.tolist()))
        parts = [batch.images, batch.labels, tasks]
        self._seen.append(torch.stack(parts[1:]))
        for memory, share in self._memories:
            rows = torch.randperm(len(memory))[: math.ceil(share * len(batch))].tolist()
            if not rows:
                continue
            drawn = default_collate([memory[row] for row in rows])
            parts = [torch.cat([a, b.to(a.device)]) for a, b in zip(parts, drawn, strict=True)]
            self.replayed += len(rows)
        # The scenario alone ends a stage.
        self.strategy.dataloader, self.strategy._stop_training = [parts], False
        self.strategy.training_epoch()

    @_refusing
    def end_stage(self, stage: Stage, shown: Shown) -> None:
        """End the experience, giving the strategy's plugins the examples that were shown."""
        strategy = self.strategy
        strategy._after_training_epoch()
        self._stores.append(_Store(shown))
        self._enter(stage, self._stores[-1].image, *torch.cat(self._seen, 1).tolist())
        strategy.adapted_dataset = strategy.experience.dataset
        strategy._after_training_exp()
        self._keep_buffers()
        idle = (p for p in strategy.plugins if isinstance(p, MIRPlugin) and not p.replay_loader)
        had_every_class = (
            len(strategy.experience.classes_in_this_experience) == self._spec.n_classes
        )
        if any(idle) and had_every_class and not stage.is_last:
            raise InputError(
                "Avalanche's MIR replays only classes that its last batch lacked, and here that "
                "leaves nothing, so it would be scored as Naive. Use Replay."
            )
        if stage.is_last:
            strategy._after_training()

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] that the strategy's own evaluation would give."""
        n_classes = self._spec.n_classes
        try:
            return strategy_answer(self.strategy, images, self._labelled(tasks.tolist()), n_classes)
        except Exception as error:
            if isinstance(error, _PASSED_ON) or self._stores:
                raise
            if not self._has_begun:  # as for a classifier of class means, which has none yet
                return images.new_zeros(len(images), len(tasks), n_classes)
            raise InputError(
                f"{self._name} cannot answer before an experience has ended ({error!r:.100}), "
                f"and the scenario validates it sooner. {_ADVICE}"
            ) from error

    def _labelled(self, tasks: Sequence[int]) -> list[int]:
        if not isinstance(self.strategy.model, PNN):
            return list(tasks)
        return [self._labels.get(task, len(self._labels)) for task in tasks]

    def _announce(self, stage: Stage, tasks: list[int]) -> None:
        """Enter a stand-in experience that tells the model which heads to grow."""
        pairs = product(range(self._spec.n_classes), tasks)
        self._enter(stage, self._too_early, *map(list, zip(*pairs, strict=True)))

    def _enter(self, stage: Stage, image: Any, *targets_and_tasks: list[int]) -> None:
        made = experience(stage.number - 1, image, *targets_and_tasks)
        made = stream("train", [made], self._spec.n_classes)[0]
        made.current_experience = stage.number - 1
        self.strategy.experience = made

    def _too_early(self, index: int) -> Tensor:
        raise InputError(f"{self._name} reads an experience before it is trained on. {_ADVICE}")

    def _keep_buffers(self) -> None:
        """Keep the images that Avalanche's buffers point to, since those hold only indices."""
        for store in self._stores:
            store.touched = {}
        for owner in (self.strategy, *self.strategy.plugins):
            policy = getattr(owner, "storage_policy", None)
            for buffer in (getattr(policy, "buffer", ()), *getattr(owner, "buffers", ())):
                for row in range(len(buffer)):
                    buffer[row]
        for store in self._stores:
            store.kept, store.touched, store.closed = store.touched or {}, None, True


class _Store:
    """The images of one stage's trials: all during `end_stage`, afterwards those kept."""

    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.kept: dict[int, Tensor] = {}
        self.touched: dict[int, Tensor] | None = None
        self.closed = False

    def image(self, index: int) -> Tensor:
        if self.closed and index not in self.kept:
            raise InputError(
                f"The strategy reads old trials from outside a known buffer. {_ADVICE}"
            )
        image = (
            self.kept[index] if index in self.kept else self._shown.take([index]).images[0].cpu()
        )
        if self.touched is not None:
            self.touched[index] = image
        return image
