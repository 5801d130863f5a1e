"""Adapting any torch classifier, so that it returns logits for given tasks."""

import inspect
import re
from collections.abc import Callable

import torch
from torch import Tensor, nn

from seqbench.adapters.copies import copy_module
from seqbench.adapters.modes import start_training
from seqbench.agent import Spec
from seqbench.errors import InputError
from seqbench.usercode.loading import load_object
from seqbench.usercode.values import digest


def built(module: Callable[..., nn.Module] | str, spec: Spec) -> nn.Module:
    """Return the module, building it first if a function or a "file.py:function" is given."""
    maker = load_object(module) if isinstance(module, str) else module
    made = maker
    if callable(maker) and not isinstance(maker, nn.Module):
        wants_spec = any(
            p.name == "spec" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD)
            for p in inspect.signature(maker).parameters.values()
        )
        made = maker(spec) if wants_spec else maker()
    if not isinstance(made, nn.Module):
        raise InputError(f"The network is a {type(made).__name__}. Return a torch.nn.Module.")
    return made


def layers_digest(module: nn.Module) -> str:
    """Return a digest of the module's printed layers."""
    return digest(re.sub(" at 0x\\w+", "", repr(module)))


def takes_tasks(module: nn.Module) -> bool:
    """Return whether `forward` has a second argument for the tasks."""
    if isinstance(module, torch.jit.ScriptModule):
        second = module.forward.schema.arguments[2:3]  # type: ignore[attr-defined]
        return any(not each.has_default_value() or "task" in each.name for each in second)
    parameters, children = inspect.signature(module.forward).parameters, [*module.children()]
    passes_all_on = all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values())
    if passes_all_on and len(children) == 1:  # a wrapper, such as torch.compile's or DataParallel
        return takes_tasks(children[0])
    further = [*parameters.values()][1:]
    return any(
        (p.default is p.empty and p.kind is not p.VAR_KEYWORD) or "task" in p.name
        for p in further[:1]
    )


class TaskNetwork(nn.Module):
    """Gives any classifier the methods `forward(images, tasks)` and `every_task`.

    Args:
        module: An `nn.Module`, a function of the spec that makes one, or "file.py:function". Its
            `forward(images, tasks)` must return logits [N, classes]. If it has only
            `forward(images)`, that must return them for all tasks, as [N, tasks * classes].
        spec: The facts about the run, which give the numbers of tasks and classes.
    """

    __deepcopy__ = copy_module

    def __init__(self, module: Callable[..., nn.Module] | str, spec: Spec) -> None:
        super().__init__()
        self.module = built(module, spec)
        own = getattr(self.module, "network_name", None)
        self.network_name = own or f"{type(self.module).__name__} {layers_digest(self.module)}"
        self.takes_tasks = takes_tasks(self.module)
        self._n_tasks, self._n_classes = 1 if self.takes_tasks else spec.n_tasks, spec.n_classes

    def start_training(self) -> None:
        """Put the module in training mode, except for a part that was given in evaluation mode."""
        start_training(self.module)

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, classes] of N trials.

        Args:
            images: The M distinct images. Each serves N / M consecutive trials.
            tasks: The task of each trial, with shape [N].
        """
        rows = torch.arange(len(tasks), device=tasks.device) * len(images) // len(tasks)
        if self.takes_tasks:
            return self._logits(images if len(images) == len(tasks) else images[rows], tasks)[:, 0]
        return self._logits(images)[rows, tasks]

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] of each of N images for each of T tasks."""
        if self.takes_tasks:
            return torch.cat([self._logits(images, task.repeat(len(images))) for task in tasks], 1)
        return self._logits(images)[:, tasks]

    def _logits(self, images: Tensor, *tasks: Tensor) -> Tensor:
        n, n_tasks, n_classes = len(images), self._n_tasks, self._n_classes
        output = self.module(images.clone(), *tasks)  # it may standardise them in place
        output = getattr(output, "logits", output)  # as Hugging Face's models give them
        shape = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
        if shape not in ([n, n_tasks * n_classes], [n, n_tasks, n_classes]):
            other = ", or take the tasks as a second argument" if n_tasks > 1 else ""
            raise InputError(
                f"The module's output has shape {shape}. Return [{n}, {n_tasks * n_classes}]: "
                f"{n_classes} classes for {n_tasks} task(s){other}."
            )
        return output.reshape(n, n_tasks, n_classes)
