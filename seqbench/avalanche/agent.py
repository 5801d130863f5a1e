"""An Avalanche strategy as an agent, so that it is scored under the scenario's own rules."""

import math
from itertools import product
from typing import Any

import torch
from avalanche.benchmarks.utils.data_loader import ReplayDataLoader
from avalanche.models import MultiTaskModule
from avalanche.training.templates import BaseSGDTemplate
from torch import Tensor
from torch.utils.data import default_collate

from seqbench.agent import Batch, Spec, Stage
from seqbench.avalanche.models import answer
from seqbench.avalanche.streams import experience, stream
from seqbench.engine.shown import Shown
from seqbench.errors import InputError

_CHOOSING_DATA = ("make_train_dataloader", "train_dataset_adaptation", "_train_exp", "train")
_ADVICE = (
    "It cannot be scored under the scenario's rules; train it on seqbench.avalanche.benchmark."
)


class StrategyAgent:
    """A stage is one experience of one epoch, and each of the scenario's batches one iteration.

    The strategy's `train_epochs` and `eval_every` have no effect. `replayed` counts the trials
    that its replay buffer added to batches.
    """

    def __init__(self, spec: Spec, strategy: Any) -> None:
        self._name = type(strategy).__name__
        for method in _CHOOSING_DATA:
            own = getattr(type(strategy), method, None)
            if getattr(own, "__module__", None) != BaseSGDTemplate.__module__:
                raise InputError(f"{self._name} chooses its own data in {method}(). {_ADVICE}")
        if spec.n_tasks > 1 and not isinstance(strategy.model, MultiTaskModule):
            raise InputError(
                "Avalanche gives a plain module no task ids. Wrap a network of (images, tasks) in "
                "seqbench.avalanche.TaskConditioned, or use a MultiTaskModule."
            )
        self.strategy, self.model, self.replayed = strategy, strategy.model.to(spec.device), 0
        self._spec = spec
        self._stores: list[_Store] = []
        strategy.device = spec.device
        strategy.make_train_dataloader = lambda **_: None

    def begin_stage(self, stage: Stage) -> None:
        strategy = self.strategy
        strategy.is_training, strategy._eval_streams, strategy.dataloader = True, [], [None]
        strategy.model.train()
        if stage.number == 1:
            strategy._before_training()
        # The stage's trials are not known yet. This stand-in tells models which heads to grow.
        pairs = list(product(range(self._spec.n_classes), stage.tasks))
        self._enter(stage, self._too_early, *map(list, zip(*pairs, strict=True)))
        strategy._before_training_exp()
        self._memories = []
        if isinstance(loader := strategy.dataloader, ReplayDataLoader):
            shares = [size / loader.batch_sizes[0] for size in loader.batch_sizes]
            self._memories = list(zip(loader.datasets, shares, strict=True))[1:]
        elif loader != [None] or len(strategy.adapted_dataset) != len(pairs):
            raise InputError(f"A plugin of {self._name} chooses its own data. {_ADVICE}")
        strategy._before_training_epoch()
        self._seen: list[Tensor] = []

    def learn(self, batch: Batch) -> None:
        parts = [batch.images, batch.labels, batch.tasks]
        self._seen.append(torch.stack(parts[1:]))
        for memory, share in self._memories:
            rows = torch.randperm(len(memory))[: math.ceil(share * len(batch))].tolist()
            drawn = default_collate([memory[row] for row in rows])
            parts = [torch.cat([a, b.to(a.device)]) for a, b in zip(parts, drawn, strict=True)]
            self.replayed += len(rows)
        # The scenario alone ends a stage.
        self.strategy.dataloader, self.strategy._stop_training = [parts], False
        self.strategy.training_epoch()

    def end_stage(self, stage: Stage, shown: Shown) -> None:
        strategy = self.strategy
        strategy._after_training_epoch()
        self._stores.append(_Store(shown))
        self._enter(stage, self._stores[-1].image, *torch.cat(self._seen, 1).tolist())
        strategy.adapted_dataset = strategy.experience.dataset
        strategy._after_training_exp()
        self._keep_buffers()
        if stage.is_last:
            strategy._after_training()

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        return answer(self.strategy.model, images, tasks.tolist(), self._spec.n_classes)

    def _enter(self, stage: Stage, image: Any, *targets_and_tasks: list[int]) -> None:
        made = experience(stage.number - 1, image, *targets_and_tasks)
        made.origin_stream = stream("train", [made])
        made.current_experience = stage.number - 1
        self.strategy.experience = made

    def _too_early(self, index: int) -> Tensor:
        raise InputError(f"{self._name} reads an experience before it is trained on. {_ADVICE}")

    def _keep_buffers(self) -> None:
        """Avalanche's buffers only point into an experience. Keep the images that they point to."""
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
