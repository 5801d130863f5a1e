"""The user's own module as a network. Its parts are found where that can be done safely."""

from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.parameter import is_lazy

from seqbench import InputError, Spec, TaskNetwork, copy_module, evaluating
from seqbench_baselines.networks.base import NORMS, Network
from seqbench_baselines.networks.units import Units

_ACTIVATIONS = {"relu", "relu6", "leakyrelu", "gelu", "silu", "elu", "mish", "hardswish"}
_BY_UNIT = ("dropout", "identity", "maxpool", "avgpool", "adaptiveavgpool", "adaptivemaxpool")


@torch.no_grad()
def try_out(network: Network, spec: Spec, device: torch.device) -> None:
    """Pass two blank images through the network without changing its statistics."""
    images = torch.zeros(2, *spec.image_shape, device=device)
    with evaluating(network):
        network(images, torch.zeros(2, dtype=torch.int64, device=device))


def own_network(spec: Spec, given: Any) -> Network:
    """Return the user's module, or what their function makes, ready to be trained."""
    own = Own(spec, copy_module(given) if isinstance(given, nn.Module) else given)
    own.own.start_training()
    made = own.own.module if isinstance(own.own.module, Network) else own
    made.network_name = getattr(made, "network_name", type(made).__name__)
    if lazy := [each for each in (*made.parameters(), *made.buffers()) if is_lazy(each)]:
        try_out(made, spec, lazy[0].device)  # a lazy layer makes its weights on its first input
    return made


class Own(Network):
    """Wraps the user's own module, so that the learner and its mechanisms can use it."""

    def __init__(self, spec: Spec, module: Any) -> None:
        super().__init__()
        self.own, self._spec = TaskNetwork(module, spec), spec
        self.network_name = self.own.network_name

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the module's logits [N, classes] for the tasks [N]."""
        return self.own(images, tasks)

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the module's logits [N, T, classes] of each image for each of the tasks [T]."""
        return self.own.every_task(images, tasks)

    def find_head(self) -> nn.Module:
        """Return the layer that runs last, which must have an output for each answer."""
        ran: list[Any] = []
        layers = (m for m in self.modules() if isinstance(m, nn.Linear | nn.Conv2d))
        hooks = [m.register_forward_hook(lambda layer, *_: ran.append(layer)) for m in layers]
        spec = self._spec
        try:
            try_out(self, spec, spec.device)
        finally:
            for hook in hooks:
                hook.remove()
        answers = spec.n_classes * (1 if self.own.takes_tasks else spec.n_tasks)
        others = (m for m in self.matrices() if m not in ran and len(m.weight) == answers)
        if not ran or len(ran[-1].weight) != answers or any(map(bool, others)):
            raise InputError(
                f"Cannot tell which layer of {self.network_name} is its head. End it in one "
                f"nn.Linear with {answers} outputs, or make it a seqbench_baselines.Network."
            )
        return ran[-1]

    def find_units(self) -> list[Units]:
        """Return each layer that feeds just one other through an activation.

        Nothing between the two layers may mix the units.
        """
        module, advice = self.own.module, "Make it a seqbench_baselines.Network with find_units()."
        try:
            nodes = fx.Tracer().trace(module).nodes
        except Exception as error:  # whatever its forward pass does with a stand-in for a tensor
            raise InputError(
                f"Cannot follow the forward pass of {self.network_name} to find its units "
                f"({str(error).splitlines()[0]:.120}). {advice}"
            ) from None
        calls = {n: module.get_submodule(n.target) for n in nodes if n.op == "call_module"}
        used = [id(weight) for each in calls.values() for weight in each.parameters()]
        used += [id(_attribute(module, n.target)) for n in nodes if n.op == "get_attr"]
        # A layer that is shared or frozen cannot be changed.
        free = {
            node: layer
            for node, layer in calls.items()
            if all(used.count(id(w)) == 1 and w.requires_grad for w in layer.parameters())
        }
        found = [units for node in free if (units := _units_from(node, calls, free))]
        if not found:
            raise InputError(f"{self.network_name} has no units that can be replaced. {advice}")
        return found


def _attribute(module: Any, target: str) -> Any:
    for name in target.split("."):
        module = getattr(module, name, None)
    return module


def _is_layer(module: Any) -> bool:
    """Return whether this is a linear or convolutional layer whose weight can be written to.

    A weight that pruning or a parametrisation computes cannot.
    """
    fits = isinstance(module, nn.Linear) or (isinstance(module, nn.Conv2d) and module.groups == 1)
    return fits and "weight" in dict(module.named_parameters(recurse=False))


def _units_from(
    start: fx.Node, calls: dict[fx.Node, Any], free: dict[fx.Node, Any]
) -> Units | None:
    layer, node, norm, tap = calls[start], start, None, None
    is_map, is_active = isinstance(layer, nn.Conv2d), False
    while _is_layer(layer) and len(node.users) == 1:
        [node] = node.users
        module = calls.get(node)
        kind = type(module) if module is not None else node.target
        name = getattr(kind, "__name__", str(kind)).lower().replace("_", "")
        if _is_layer(module):
            fits = is_active and node in free and isinstance(module, nn.Conv2d) == is_map
            return Units([layer], module, norm, tap) if fits else None
        if name in _ACTIVATIONS and not is_active:
            is_active = True
        elif isinstance(module, NORMS) and norm is None and node in free:
            if getattr(module, "bias", None) is None or module.bias.shape != layer.weight.shape[:1]:
                return None
            norm, tap = module, module if is_active else None
        elif name == "flatten" and is_map and _flattens_images(node, module):
            is_map = False
        elif not name.startswith(_BY_UNIT if is_map else _BY_UNIT[:2]):
            return None
    return None


def _flattens_images(node: fx.Node, module: Any) -> bool:
    if module is not None:
        return (module.start_dim, module.end_dim) == (1, -1)
    return (*node.args[1:], *node.kwargs.values()) == (1,)
