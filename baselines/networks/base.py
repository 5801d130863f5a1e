"""What a network offers the learner and its mechanisms."""

from functools import cached_property
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from seqbench import Spec, Stage, copy_module
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.networks.observing import ENTRY_POINTS, observed
from seqbench_baselines.networks.units import Units

NORMS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)

_hook_tables = itemgetter(*(name for name in vars(nn.Module()) if "hook" in name))


def is_hooked(module: nn.Module) -> bool:
    """Return whether calling the module runs anything other than its class's `forward`."""
    return any(_hook_tables(vars(module))) or "forward" in vars(module)


def layer_class(module: nn.Module) -> type:
    """Return the module's class, or for a scripted torch layer the class that it was made from."""
    if isinstance(module, torch.jit.ScriptModule):
        return getattr(nn, str(module.original_name), type(module))
    return type(module)


class Network(nn.Module):
    """A torch module that answers tasks, and tells mechanisms its parts."""

    network_name: str
    has_modes: bool = True
    """Whether it computes differently in training and in evaluation, as batch norm does."""

    __deepcopy__ = copy_module

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls).keys() & ENTRY_POINTS:
            setattr(cls, name, observed(vars(cls)[name]))

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, classes] for the tasks [N].

        There may be fewer images than tasks. Each image then serves equally many in a row.
        """
        raise NotImplementedError

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] of each image for each of the tasks [T]."""
        raise NotImplementedError

    def begin_stage(self, stage: Stage) -> list[Tensor]:
        """Prepare for the stage's tasks, and return the weights that now serve another task."""
        return []

    def swapped_weights(self) -> list[Tensor]:
        """Return the parameters whose values `begin_stage` exchanges for those of the next task.

        What a method has learned about them, such as their importance, ends with the task.
        """
        return []

    def find_head(self) -> nn.Module:
        """Return the last layer."""
        raise NotImplementedError

    def find_units(self) -> list[Units]:
        """Return the layers whose units can be replaced. `units` keeps the result."""
        raise NotImplementedError

    @cached_property
    def units(self) -> list[Units]:
        """The layers whose units can be replaced, from the first to the last."""
        return self.find_units()

    def features(self, images: Tensor) -> Tensor:
        """Return the input of the last layer, for the first task."""
        seen: list[Tensor] = []
        with self.find_head().register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            self(images, torch.zeros(len(images), dtype=torch.int64, device=images.device))
        return seen[-1]

    def weights(self, with_norms: bool = True) -> list[Tensor]:
        """Return the parameters that are trained, with or without those of norm layers."""
        left_out = [] if with_norms else self._layers_of(NORMS)
        norms = {id(weight) for module in left_out for weight in module.parameters()}
        return [w for w in self.parameters() if w.requires_grad and id(w) not in norms]

    def paired_weights(self, other: nn.Module) -> list[tuple[Tensor, Tensor]]:
        """Return each trained parameter with the parameter of the same name in another network.

        A parameter that the other network lacks, such as one of a layer added later, is left out.
        """
        theirs = {_unwrapped(name): weight for name, weight in other.named_parameters()}
        pairs = ((weight, theirs.get(_unwrapped(name))) for name, weight in self.named_parameters())
        return [
            (own, same)
            for own, same in pairs
            if own.requires_grad and same is not None and same.shape == own.shape
        ]

    def matrices(self) -> list[Any]:
        """Return the linear and convolutional layers that are trained."""
        return [layer for layer in self._layers_of((nn.Linear, nn.Conv2d)) if _is_trained(layer)]

    def _layers_of(self, kinds: tuple[type, ...]) -> list[nn.Module]:
        return [each for each in self.modules() if issubclass(layer_class(each), kinds)]

    def hidden_matrices(self) -> list[Any]:
        """Return `matrices()` without the heads, and without the layers that read a task's code."""
        head = self.find_head()
        return [layer for layer in self.matrices() if layer is not head]

    def joined_matrices(self) -> list[list[Any]]:
        """Return `matrices()` in groups whose weights, side by side, are one layer's matrix."""
        return [[layer] for layer in self.matrices()]


def _is_trained(layer: nn.Module) -> bool:
    # The usual case is tested first, since mechanisms ask for `matrices()` in every step.
    weight = None if parametrize.is_parametrized(layer) else getattr(layer, "weight", None)
    if isinstance(weight, nn.Parameter) and weight.requires_grad:
        return True
    # `layer.weight` cannot say so where pruning or a parametrisation computes it.
    return any(each.requires_grad for name, each in layer.named_parameters() if "weight" in name)


def _unwrapped(name: str) -> str:
    """Return the name that a parameter had before it was pruned or parametrised."""
    return name.removesuffix("_orig").removesuffix(".original").replace("parametrizations.", "")


class Standardised(Network):
    """A built-in network, which standardises its images with the data's mean and deviation."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: Spec, name: str) -> None:
        super().__init__()
        self.network_name = name
        self.register_buffer("mean", torch.tensor(spec.mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(spec.std)[:, None, None], persistent=False)

    def standardise(self, images: Tensor) -> Tensor:
        """Return the standardised images, in the memory layout that is fastest on their device."""
        layout = backend.memory_format(images.device)
        return ((images - self.mean) / self.std).contiguous(memory_format=layout)


class MultiHead(Standardised):
    """A network whose last layer has separate outputs for every task."""

    head: nn.Linear

    def __init__(self, spec: Spec, name: str) -> None:
        super().__init__(spec, name)
        self.n_tasks, self.n_classes = spec.n_tasks, spec.n_classes

    def add_head(self, n_features: int) -> None:
        """Make the last layer, with biases of zero."""
        self.head = nn.Linear(n_features, self.n_tasks * self.n_classes)
        nn.init.zeros_(self.head.bias)

    def find_head(self) -> nn.Module:
        """Return the last layer."""
        return self.head

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, classes], each from the outputs of its own task."""
        logits = self.head(self.features(images))
        if self.n_tasks == 1 and len(tasks) == len(images):
            return logits
        chosen = tasks.view(len(images), -1, 1).expand(-1, -1, self.n_classes)
        return logits.view(len(images), -1, self.n_classes).gather(1, chosen).flatten(0, 1)

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] of each image for each of the tasks [T]."""
        logits = self.head(self.features(images)).view(len(images), -1, self.n_classes)
        return logits if self.n_tasks == len(tasks) == 1 else logits[:, tasks]
