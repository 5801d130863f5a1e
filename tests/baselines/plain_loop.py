"""An ordinary PyTorch training loop that calls a mechanism's hooks, to compare the learner with.

It was written from the hooks' documentation, and shares no training code with the learner.
"""

import copy
import math
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.modules.module import register_module_forward_pre_hook

from seqbench_baselines import Network
from seqbench_baselines.mechanism import Context, Mechanism

RECENT_IMAGES = 2000


class Scheduled(float):
    """A learning rate that the loop set. Any other value in a group is a mechanism's."""

    def __deepcopy__(self, memo):
        return float(self)


class SharedContext(Context):
    def __deepcopy__(self, memo):
        return self


def defines(mechanism, hook):
    return getattr(type(mechanism), hook) is not getattr(Mechanism, hook)


def modes_of(network):
    return [(module, module.training) for module in network.modules()]


def restore(modes):
    for module, training in modes:
        module.train(training)


def networks_in(value, depth=4):
    if isinstance(value, Network):
        return {value}
    held = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return {network for each in held if depth for network in networks_in(each, depth - 1)}


class PlainLoop:
    """An agent. `helpers` gives the keyed `random` and `fresh_network` that mechanisms may use."""

    def __init__(self, spec, network, mechanisms, helpers, *, settings, refreshes_statistics):
        self.network, self.mechanisms, self.settings = network, mechanisms, settings
        self.refreshes_statistics, self.recent = refreshes_statistics, []
        self.optimiser = self.make_optimiser()
        self.context = SharedContext(
            spec, helpers.random, helpers.fresh_network, lambda: copy.deepcopy(self.initial)
        )
        for each in mechanisms:
            each._attach(self.context)
            each.setup(network, self.optimiser)
        self.initial = copy.deepcopy(network)
        self.peaks = {}
        self.follow_new_groups(is_setup=True)

    def follow_new_groups(self, is_setup=False):
        """A group that is added later follows the schedule if it was given no rate."""
        for number, group in enumerate(self.optimiser.param_groups):
            if number not in self.peaks:
                self.peaks[number] = group["lr"]
                if is_setup or group["lr"] is self.optimiser.defaults["lr"]:
                    group["lr"] = Scheduled(group["lr"])

    def make_optimiser(self):
        weights, chosen = [*self.network.parameters()], self.settings
        for each in self.mechanisms:
            if own := each.make_optimiser(weights, chosen.lr, chosen.weight_decay):
                return own
        kinds = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
        kind = kinds.get(chosen.optimiser, partial(torch.optim.SGD, momentum=0.9))
        return kind(weights, lr=chosen.lr, weight_decay=chosen.weight_decay)

    def set_rates(self):
        share = 1.0
        if self.settings.schedule == "cosine" and self.stage.n_trials:
            share = (1 + math.cos(math.pi * self.trials / self.stage.n_trials)) / 2
        self.follow_new_groups()
        for number, group in enumerate(self.optimiser.param_groups):
            has_torch_scheduler = "initial_lr" in group
            if isinstance(group["lr"], Scheduled) and not has_torch_scheduler:
                group["lr"] = Scheduled(self.peaks[number] * share)

    @torch.no_grad()
    def begin_stage(self, stage):
        self.stage, self.trials = stage, 0
        if self.settings.restart:
            self.forget([*self.optimiser.state])
        self.set_rates()
        self.switch_task()
        for each in self.mechanisms:
            each.begin_stage(self.network, self.optimiser, stage)
            self.switch_task()

    def forget(self, weights):
        for weight in weights:
            self.optimiser.state.pop(weight, None)
            getattr(self.optimiser, "inner", self.optimiser).state.pop(weight, None)

    def switch_task(self):
        """`convnet-heads` and each copy of it hold only the current task's head as a layer."""
        self.forget(self.network.begin_stage(self.stage))
        for each in self.mechanisms:
            for other in networks_in(each):
                other.begin_stage(self.stage)

    def learn(self, batch):
        self.set_rates()
        self.trials += len(batch)
        self.train_on([batch], self.mechanisms)

    def before_check(self):
        for number, each in enumerate(self.mechanisms):
            self.train_on(each.remaining_batches(), self.mechanisms[number + 1 :])
        if self.refreshes_statistics:
            self.refresh_statistics()

    def train_on(self, batches, choosers):
        for batch in batches:
            if choosers:
                self.train_on(choosers[0].choose_batches(batch), choosers[1:])
            else:
                self.step(batch)

    def step(self, batch):
        for each in self.mechanisms:
            batch = each.change_batch(batch)
        self.optimiser.zero_grad()
        gradient = self.backward
        for each in reversed(self.mechanisms):
            gradient = partial(self.nested, each, gradient)
        with register_module_forward_pre_hook(self.note_pass):
            gradient(batch)
        with torch.no_grad():
            for each in self.mechanisms:
                each.before_step(self.network)
            self.optimiser.step()
            self.context.steps += 1
            for each in self.mechanisms:
                each.after_step(self.network, self.optimiser)

    def note_pass(self, module, given):
        if module is self.network and module.training:
            self.recent.append((given[0].half(), given[1]))  # half precision, as the learner has

    def nested(self, mechanism, inner, batch):
        losses = []

        def backward(batch):
            losses.append(inner(batch))
            return losses[-1]

        mechanism.compute_gradient(self.network, batch, backward)
        return losses[0] if losses else None

    def backward(self, batch):
        watchers = [each for each in self.mechanisms if defines(each, "see_units")]
        hooks = [
            (units.tap or units.outgoing).register_forward_pre_hook(
                lambda _, given, n=n, units=units, each=each: each.see_units(
                    n, units.outputs(given[0].detach())
                )
            )
            for each in watchers
            for n, units in enumerate(self.network.units)
        ]
        logits = self.network(batch.images, batch.tasks)
        for hook in hooks:
            hook.remove()
        loss = F.cross_entropy(logits, batch.labels)
        self.context.loss = loss.detach()
        for each in self.mechanisms:
            loss = each.change_loss(logits, batch, loss)
        for each in self.mechanisms:
            if (penalty := each.penalty(self.network, batch)) is not None:
                loss = loss + penalty
        loss.backward()
        return loss.detach()

    def end_stage(self, stage, shown):
        for each in self.mechanisms:
            modes = modes_of(self.network)
            each.end_stage(self.network, stage, shown)
            if not self.network.training:
                restore(modes)

    @torch.no_grad()
    def evaluated(self):
        network = self.network
        for each in self.mechanisms:
            network = each.evaluated_network(network)
        return network

    @torch.no_grad()
    def predict(self, images, tasks):
        network = self.evaluated()
        modes = modes_of(network)
        network.eval()
        columns = [network(images, task.repeat(len(images))) for task in tasks]
        restore(modes)
        return torch.stack(columns, 1)

    @torch.no_grad()
    def refresh_statistics(self):
        passes, self.recent = self.recent, []
        if not passes:
            return
        images, tasks = map(torch.cat, zip(*passes, strict=True))
        assert len(images) <= RECENT_IMAGES, "this loop would use them all"
        moving = [
            isinstance(layer, nn.BatchNorm2d) and layer.training and layer.momentum == 0.1
            for layer in self.norms(self.network)
        ]
        answering = networks_in(self.evaluated())  # an ensemble's members keep their statistics
        for network in {self.network, *(answering if len(answering) == 1 else ())}:
            modes = modes_of(network)
            layers = [
                each for each, moves in zip(self.norms(network), moving, strict=True) if moves
            ]
            network.eval()
            for layer in layers:
                layer.train().momentum = 1.0
            if layers:
                network(images.float(), tasks)
            for layer in layers:
                layer.momentum = 0.1
            restore(modes)

    @staticmethod
    def norms(network):
        return [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
