"""A strategy's answers, as its own `eval` would give them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from avalanche.core import SupervisedPlugin
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.plugins.clock import Clock
from avalanche.training.templates.base_sgd import PeriodicEval
from torch import Tensor

from seqbench.avalanche.models import answer, has_head
from seqbench.avalanche.streams import experience, stream
from seqbench.errors import InputError

_BOOKKEEPING = (EvaluationPlugin, Clock, PeriodicEval)
_STEPS = ("eval", "eval_epoch", "forward", "eval_dataset_adaptation")
_HOOKS = (
    *("before_eval", "before_eval_dataset_adaptation", "after_eval_dataset_adaptation"),
    *("before_eval_exp", "before_eval_iteration", "before_eval_forward", "after_eval_forward"),
    "after_eval_iteration",
)


def is_own(owner: Any, method: str) -> bool:
    """Return whether a method is not simply inherited from one of Avalanche's templates."""
    module = getattr(getattr(type(owner), method, None), "__module__", "avalanche.core")
    return not module.startswith(("avalanche.training.templates", "avalanche.core"))


def answers_with_its_model(strategy: Any) -> bool:
    """Return False for a strategy that classifies by class means, prototypes or a plugin."""
    plugins = [each for each in strategy.plugins if not isinstance(each, _BOOKKEEPING)]
    own = (is_own(strategy, name) for name in (*_STEPS, *(f"_{hook}" for hook in _HOOKS)))
    return not (any(own) or any(is_own(each, hook) for each in plugins for hook in _HOOKS))


def strategy_answer(strategy: Any, images: Tensor, tasks: list[int], n_classes: int) -> Tensor:
    """Return logits [N, T, classes]. A task that has no head yet gets zeros."""
    if answers_with_its_model(strategy):
        return answer(strategy.model, images, tasks, n_classes)
    logits, on_host = images.new_zeros(len(images), len(tasks), n_classes), images.cpu()
    for column, task in enumerate(tasks):
        if has_head(strategy.model, task):
            # The labels are stand-ins, since the scenario keeps the real ones.
            asked = experience(0, on_host.__getitem__, [0] * len(images), [task] * len(images))
            with _quiet(strategy) as outputs:
                strategy.eval(stream("test", [asked], n_classes))
            output = torch.cat(outputs)[:, :n_classes]
            if ((output == 0) | (output == 1)).all() and (output.sum(1) == 1).all():
                raise InputError(
                    f"{type(strategy).__name__} answers with a class and no logits, so it has no "
                    "loss to score. Train it on seqbench.avalanche.benchmark."
                )
            logits[:, column, : output.shape[1]] = output
    return logits


class _Collect(SupervisedPlugin):
    def __init__(self) -> None:
        super().__init__()
        self.outputs: list[Tensor] = []

    def after_eval_iteration(self, strategy: Any, **kwargs: Any) -> None:
        self.outputs.append(strategy.mb_output.detach().clone())


@contextmanager
def _quiet(strategy: Any) -> Iterator[list[Tensor]]:
    """Switch off the strategy's metrics, loss and model growth, and restore them afterwards."""
    before, collect = dict(vars(strategy)), _Collect()
    strategy.plugins = [*(p for p in strategy.plugins if not isinstance(p, _BOOKKEEPING)), collect]
    strategy.model_adaptation = lambda model=None: model or strategy.model
    strategy.criterion = lambda: torch.zeros((), device=strategy.device)
    modes = {module: module.training for module in strategy.model.modules()}
    try:
        yield collect.outputs
    finally:
        vars(strategy).clear()
        vars(strategy).update(before)
        for module, training in modes.items():
            module.training = training
