"""Small mechanisms in the many styles in which researchers write PyTorch.

Each one works on any built-in network, in a run of three stages with about three steps each.
"""

import collections
import copy
import dataclasses
import enum
import functools
import math
import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize, prune
from torch.optim import lr_scheduler, swa_utils

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory


def first_layer(network):
    return next(each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d))


def swap(network, kind, make):
    for parent in [*network.modules()]:
        for name, child in parent.named_children():
            if type(child) is kind:
                setattr(parent, name, make())


def flat_gradient(network):
    return torch.cat([w.grad.view(-1) for w in network.weights()])


def distance(weights, anchors):
    return sum((w - anchor).square().sum() for w, anchor in zip(weights, anchors, strict=True))


# Learning rates, parameter groups and optimisers.


class SchedulerInSetup(Mechanism):
    def setup(self, network, optimiser):
        warm = lr_scheduler.LinearLR(optimiser, 0.2, total_iters=3)
        decay = lr_scheduler.ExponentialLR(optimiser, 0.7)
        self.scheduler = lr_scheduler.SequentialLR(optimiser, [warm, decay], [3])

    def after_step(self, network, optimiser):
        self.scheduler.step()


class LambdaScheduler(Mechanism):
    def setup(self, network, optimiser):
        self.slowness = 1
        self.scheduler = lr_scheduler.LambdaLR(optimiser, lambda n: 2 / (n + self.slowness))

    def after_step(self, network, optimiser):
        self.scheduler.step()

    def end_stage(self, network, stage, shown):
        self.slowness += 3


class OneCyclePerStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        self.scheduler = lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=8)

    def after_step(self, network, optimiser):
        self.scheduler.step()


class HalveOnPlateau(Mechanism):
    def setup(self, network, optimiser):
        options = {"factor": 0.5, "patience": 1, "threshold": 0.9}
        self.scheduler = lr_scheduler.ReduceLROnPlateau(optimiser, **options)

    def after_step(self, network, optimiser):
        self.scheduler.step(float(self.loss))


class RateInSetup(Mechanism):
    def setup(self, network, optimiser):
        optimiser.param_groups[0]["lr"] *= 0.3


class RatePerStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] / stage.number


def give_head_a_group(network, optimiser, **options):
    head = set(network.find_head().parameters())
    body = optimiser.param_groups[0]
    body["params"] = [w for w in body["params"] if w not in head]
    optimiser.add_param_group({"params": [*network.find_head().parameters()], **options})


class KeptGroup(Mechanism):
    def setup(self, network, optimiser):
        give_head_a_group(network, optimiser, lr=0.005)
        self.group = optimiser.param_groups[1]

    def end_stage(self, network, stage, shown):
        self.group["lr"] = 0.002 * stage.number


class LateGroupWithoutARate(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            give_head_a_group(network, optimiser, weight_decay=0.5)


class Heavyball(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})
        self.t = 0

    def step(self, closure=None):
        self.t += 1
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    speed = self.state[p].setdefault("speed", torch.zeros_like(p))
                    p.data -= group["lr"] * speed.mul_(0.5).add_(p.grad) * min(1, self.t / 6)


class OwnOptimiser(Mechanism):
    def make_optimiser(self, weights, lr, decay):
        return Heavyball(weights, 0.05)


class TorchOptimiserWithGroups(Mechanism):
    def make_optimiser(self, weights, lr, decay):
        groups = [{"params": [w for w in weights if (w.ndim > 1) == big]} for big in (True, False)]
        groups[1]["lr"] = 3 * lr
        return torch.optim.Adagrad(groups, lr, initial_accumulator_value=0.1)


class Lookahead(torch.optim.Optimizer):
    def __init__(self, inner):
        super().__init__(inner.param_groups, inner.defaults)
        self.inner = inner

    def step(self, closure=None):
        self.inner.step()
        for p in self.param_groups[0]["params"]:
            slow = self.state[p].setdefault("slow", p.detach().clone())
            p.data.copy_(slow.lerp_(p, 0.7))


class WrappedOptimiser(Mechanism):
    def make_optimiser(self, weights, lr, decay):
        return Lookahead(torch.optim.SGD(weights, 0.03, momentum=0.9))


class RollBack(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 3:
            network.load_state_dict(self.saved[0])
            optimiser.load_state_dict(self.saved[1])

    def after_step(self, network, optimiser):
        if self.steps == 2:
            self.saved = copy.deepcopy((network.state_dict(), optimiser.state_dict()))


# Freezing, modes and new layers.


class FreezeInSecondStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        network.find_head().requires_grad_(stage.number != 2)


class FreezeOnOddSteps(Mechanism):
    def setup(self, network, optimiser):
        self.layer = network.find_head()

    def change_batch(self, batch):
        self.layer.requires_grad_(self.steps % 2 == 0)
        return batch


class DropoutThatIsSwitchedOff(Mechanism):
    def setup(self, network, optimiser):
        swap(network, nn.ReLU, lambda: nn.Sequential(nn.ReLU(), nn.Dropout(0.3)))

    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d | nn.Dropout):
                    module.eval()


class LateRRelu(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            swap(network, nn.ReLU, nn.RReLU)


class NoisyMethod(Mechanism):
    def setup(self, network, optimiser):
        clean = network.standardise
        network.standardise = lambda images: F.dropout(clean(images), 0.2, network.training)


class LatePrelus(Mechanism):
    """Only the first of the new layers joins the optimiser."""

    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            swap(network, nn.ReLU, nn.PReLU)
            first = next(each for each in network.modules() if isinstance(each, nn.PReLU))
            optimiser.add_param_group({"params": first.parameters(), "lr": 0.02})


class LowRank(nn.Module):
    """Merges its update into the layer for evaluation, as LoRA's reference code does."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.merged = layer, False
        self.down = nn.Parameter(torch.randn(2, layer.in_features) / 4)
        self.up = nn.Parameter(torch.zeros(layer.out_features, 2))

    def train(self, mode=True):
        if self.merged == mode:
            self.layer.weight.data += (-1 if mode else 1) * self.up @ self.down
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return self.layer(x) if self.merged else self.layer(x) + x @ self.down.T @ self.up.T


class MergingAdapter(Mechanism):
    def setup(self, network, optimiser):
        if hasattr(network, "kept"):  # this network's own code needs its head to be a layer
            network.layers[-1].linear = adapter = LowRank(network.layers[-1].linear)
        else:
            network.head = adapter = LowRank(network.head)
        optimiser.add_param_group({"params": [adapter.down, adapter.up]})


class AuxiliaryHead(Mechanism):
    def setup(self, network, optimiser):
        self.head, self.own_optimiser = nn.LazyLinear(1), None

    def penalty(self, network, batch):
        guesses = self.head(network.features(batch.images))
        if self.own_optimiser is None:
            self.own_optimiser = torch.optim.SGD(self.head.parameters(), 0.01, momentum=0.9)
        return F.mse_loss(guesses[:, 0], batch.images.mean((1, 2, 3)))

    def after_step(self, network, optimiser):
        self.own_optimiser.step()
        self.own_optimiser.zero_grad()


# Activations.


class Gelu(Mechanism):
    def architecture(self):
        return {"activation": nn.GELU}


class Swish(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Parameter(torch.tensor(1.5))

    def forward(self, x):
        return x * torch.sigmoid(self.slope * x)


class ActivationWithAParameter(Mechanism):
    def architecture(self):
        return {"activation": Swish}


class SineAndCosine(nn.Module):
    def forward(self, x):
        return torch.cat([x.sin(), x.cos()], 1)


class DoublingActivation(Mechanism):
    def architecture(self):
        return {"activation": SineAndCosine, "dropout": 0.2}


class RevivesQuietUnits(Mechanism):
    def setup(self, network, optimiser):
        self.activity = collections.defaultdict(float)

    def see_units(self, layer, outputs):
        self.activity[layer] += outputs.mean(0)

    def after_step(self, network, optimiser):
        if self.steps % 4 == 0:
            fresh = self.fresh_network(self.steps).units[-1]
            busiest = self.activity[len(network.units) - 1].topk(2).indices
            network.units[-1].replace(busiest, fresh, optimiser)


# Pruning, parametrisations and torch's hooks.


class PruneAfterEachStage(Mechanism):
    def end_stage(self, network, stage, shown):
        prune.random_unstructured(network.matrices()[1], "weight", 0.3)


class PruneAndMakePermanent(Mechanism):
    def setup(self, network, optimiser):
        prune.l1_unstructured(first_layer(network), "weight", 0.5)

    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            prune.remove(first_layer(network), "weight")


class Squashed(nn.Module):
    def forward(self, weight):
        return torch.tanh(3 * weight) / 2


class ParametrisedInSecondStage(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        if stage.number == 2:
            parametrize.register_parametrization(first_layer(network), "weight", Squashed())
        if stage.number == 3:
            parametrize.remove_parametrizations(first_layer(network), "weight")


class SpectralNormWithATeacher(Mechanism):
    def setup(self, network, optimiser):
        for layer in network.matrices()[:2]:
            parametrizations.spectral_norm(layer)
        self.teacher = None

    def penalty(self, network, batch):
        if self.teacher is None:
            return None
        with torch.no_grad():
            old = self.teacher.features(batch.images)
        return F.mse_loss(network.features(batch.images), old)

    def end_stage(self, network, stage, shown):
        self.teacher = copy.deepcopy(network).eval()


class GradientMaskInAClosure(Mechanism):
    def setup(self, network, optimiser):
        weight = first_layer(network).weight
        self.mask = mask = torch.ones_like(weight)
        weight.register_hook(lambda grad: grad * mask)

    def end_stage(self, network, stage, shown):
        self.mask[stage.number :: 3] = 0


def masked(mask, grad):
    return grad * mask


class GradientMaskPerStage(Mechanism):
    handle = None

    def begin_stage(self, network, optimiser, stage):
        if self.handle:
            self.handle.remove()
        weight = first_layer(network).weight
        mask = torch.rand_like(weight) < 0.5
        self.handle = weight.register_hook(functools.partial(masked, mask))


class ForwardHookPerStage(Mechanism):
    def setup(self, network, optimiser):
        self.handles = []

    def begin_stage(self, network, optimiser, stage):
        while self.handles:
            self.handles.pop().remove()
        layer = first_layer(network)
        self.gain = 1 + stage.number / 2
        self.handles.append(layer.register_forward_hook(self.scale, with_kwargs=True))

    def scale(self, layer, args, kwargs, output):
        return output * self.gain


class TeacherOfAHookedNetwork(Mechanism):
    """The teacher's hook belongs to a copy of this mechanism, and keeps the gain of its stage."""

    def setup(self, network, optimiser):
        self.gain, self.teacher = 1.0, None
        first_layer(network).register_forward_hook(self.scale)

    def scale(self, layer, given, output):
        return output * self.gain * (1 + self.steps / 20)

    def change_loss(self, logits, batch, loss):
        if self.teacher is None:
            return loss
        return loss + F.mse_loss(logits, self.teacher(batch.images, batch.tasks).detach())

    def end_stage(self, network, stage, shown):
        self.teacher = None
        self.teacher = copy.deepcopy(network).eval()
        self.gain *= 1.5


class HookOnTheWholeNetwork(Mechanism):
    def setup(self, network, optimiser):
        network.register_forward_hook(lambda module, given, logits: 3 * logits)


class ClosureMadeInInit(Mechanism):
    def __init__(self):
        self.gain = 1.0
        self.hook = lambda layer, given, output: output * self.gain

    def setup(self, network, optimiser):
        first_layer(network).register_forward_hook(self.hook)

    def after_step(self, network, optimiser):
        self.gain *= 0.9


# Changes to weights and gradients.


class KeepsViewsOfTheWeights(Mechanism):
    def setup(self, network, optimiser):
        self.data = [w.data for w in network.weights()]
        self.state = network.state_dict()
        self.array = first_layer(network).weight.detach().numpy()

    def after_step(self, network, optimiser):
        self.data[1].mul_(0.9)
        self.state["head.bias"] += 0.01
        self.array[0] *= 0.5


class WeightNoiseThroughData(Mechanism):
    def setup(self, network, optimiser):
        self.weight = first_layer(network).weight

    def change_batch(self, batch):
        self.noise = 0.05 * torch.randn(self.weight.shape)
        self.weight.data += self.noise
        return batch

    def before_step(self, network):
        self.weight.data -= self.noise


class AssignsTransposedData(Mechanism):
    def after_step(self, network, optimiser):
        if self.steps % 4 == 0:
            for layer in network.matrices():
                layer.weight.data = (
                    (0.9 * layer.weight.transpose(0, 1)).contiguous().transpose(0, 1)
                )


class WeightsAsOneVector(Mechanism):
    def after_step(self, network, optimiser):
        vector = nn.utils.parameters_to_vector(network.weights())
        nn.utils.vector_to_parameters(0.98 * vector, network.weights())


class ClipsAndCentresGradients(Mechanism):
    def before_step(self, network):
        for layer in network.matrices():
            rows = layer.weight.grad.flatten(1)
            layer.weight.grad = (rows - rows.mean(1, keepdim=True)).view(layer.weight.shape)
        nn.utils.clip_grad_norm_(network.parameters(), 0.1)


class GradientProjection(Mechanism):
    def setup(self, network, optimiser):
        self.memory = Memory(10)

    def compute_gradient(self, network, batch, backward):
        if len(self.memory):
            backward(self.memory.sample(6, self.random(0, self.steps))[0])
            past = flat_gradient(network)
            network.zero_grad()
            backward(batch)
            now = flat_gradient(network)
            now -= (now @ past) / (past @ past) * past
            sizes = [w.numel() for w in network.weights()]
            for weight, part in zip(network.weights(), now.split(sizes), strict=True):
                weight.grad = part.view_as(weight)
        else:
            backward(batch)
        self.memory.add(batch, self.random(1, self.steps))


class ExtraOptimiserStep(Mechanism):
    def setup(self, network, optimiser):
        self.optimiser = optimiser

    def compute_gradient(self, network, batch, backward):
        backward(batch)
        for layer in network.matrices():
            layer.weight.grad = layer.weight.grad.transpose(0, 1).contiguous().transpose(0, 1)
        self.optimiser.step()
        self.optimiser.zero_grad()
        backward(batch)


class Sam(Mechanism):
    radius: float = 0.2

    @torch.no_grad()
    def compute_gradient(self, network, batch, backward):
        with torch.enable_grad():
            backward(batch)
        norm = flat_gradient(network).norm()
        moves = {w: self.radius * w.grad / norm for w in network.weights()}
        for weight, move in moves.items():
            weight += move
        network.zero_grad()
        with torch.enable_grad():
            backward(batch)
        for weight, move in moves.items():
            weight -= move


class WeightsHalvesUnequally(Mechanism):
    def compute_gradient(self, network, batch, backward):
        backward(batch.take(slice(0, None, 2)))
        for weight in network.weights():
            weight.grad *= 3
        backward(batch.take(slice(1, None, 2)))


class PathIntegralByAddress(Mechanism):
    def setup(self, network, optimiser):
        self.paths = {id(w): torch.zeros_like(w) for w in network.weights()}
        self.anchors, self.rates = [], {}

    def before_step(self, network):
        for w in network.weights():
            self.paths[id(w)] += w.grad.abs()
            self.rates[w.data_ptr()] = 0.8 * self.rates.get(w.data_ptr(), 1.0)
            w.grad *= self.rates[w.data_ptr()]

    def end_stage(self, network, stage, shown):
        self.anchors = [w.detach().clone() for w in network.weights()]
        self.strengths = {id(anchor): 50.0 for anchor in self.anchors}

    def penalty(self, network, batch):
        return sum(
            self.strengths.get(id(old), 0) * (self.paths[id(w)] * (w - old) ** 2).sum()
            for w, old in zip(network.weights(), self.anchors, strict=False)
        )


class FisherInEvaluationMode(Mechanism):
    def __post_init__(self):
        self.tasks = []

    strength: float = 100.0

    def end_stage(self, network, stage, shown):
        network.eval()
        network.zero_grad()
        for batch in shown:
            F.cross_entropy(network(batch.images, batch.tasks), batch.labels).backward()
        named = network.named_parameters()
        self.tasks.append({name: (w.detach().clone(), w.grad**2) for name, w in named})

    def penalty(self, network, batch):
        return self.strength * sum(
            (task[name][1] * (w - task[name][0]) ** 2).sum()
            for task in self.tasks
            for name, w in network.named_parameters()
        )


class PullToTheInitialNetwork(Mechanism):
    def penalty(self, network, batch):
        return 5 * distance(network.parameters(), self.initial_network().parameters())


# Losses and batches.


class LabelSmoothing(Mechanism):
    def change_loss(self, logits, batch, loss):
        return F.cross_entropy(logits, batch.labels, label_smoothing=0.4)


class MasksAbsentClasses(Mechanism):
    def change_loss(self, logits, batch, loss):
        some = batch.take(slice(3))
        absent = ~torch.isin(torch.arange(logits.shape[1]), some.labels)
        return loss + F.cross_entropy(logits[:3].masked_fill(absent, -math.inf), some.labels)


class Mixup(Mechanism):
    def change_batch(self, batch):
        self.share = np.random.beta(2, 2)  # noqa: NPY002
        order = torch.randperm(len(batch))
        self.others = batch.labels[order]
        mixed = self.share * batch.images + (1 - self.share) * batch.images[order]
        return Batch(mixed, batch.tasks, batch.labels, batch.ids)

    def change_loss(self, logits, batch, loss):
        return self.share * loss + (1 - self.share) * F.cross_entropy(logits, self.others)


class EveryKindOfGenerator(Mechanism):
    def __init__(self):
        self.modern, self.legacy = np.random.default_rng(1), np.random.RandomState(2)
        self.history = np.zeros(3)

    def setup(self, network, optimiser):
        self.python, self.torch = random.Random(3), torch.Generator().manual_seed(4)

    def begin_stage(self, network, optimiser, stage):
        [self.of_stage] = self.modern.spawn(1)
        self.beta = torch.distributions.Beta(2.0, float(stage.number))

    def change_batch(self, batch):
        numpy = self.modern.normal() + self.legacy.normal() + self.of_stage.spawn(1)[0].normal()
        others = self.python.gauss(0, 1) + random.random() + float(self.beta.sample())
        self.history[self.steps % 3] += numpy + others
        noise = torch.randn(batch.images.shape, generator=self.torch)
        batch.images.add_(0.1 * math.sin(self.history.sum()) * noise)
        return batch


Example = collections.namedtuple("Example", "image task label id")


class Buffer(list):
    def __init__(self):
        super().__init__()
        self.seen = 0

    def offer(self, item):
        self[self.seen % 7 : self.seen % 7 + 1] = [item]
        self.seen += 1


class ReplayOfNamedTuples(Mechanism):
    def setup(self, network, optimiser):
        self.buffer = Buffer()

    def change_batch(self, batch):
        old = random.sample(self.buffer, min(3, len(self.buffer)))
        for row in zip(batch.images, batch.tasks, batch.labels, batch.ids, strict=True):
            self.buffer.offer(Example(*row))
        if not old:
            return batch
        return Batch.join([batch, Batch(*map(torch.stack, zip(*old, strict=True)))])


class DarkReplay(Mechanism):
    def setup(self, network, optimiser):
        self.memory = Memory(12)

    def change_loss(self, logits, batch, loss):
        self.memory.add(batch, self.random(0, self.steps), logits=logits)
        self.last_loss = loss  # with its graph, as people keep it for their logs
        return loss

    def penalty(self, network, batch):
        old, extras = self.memory.sample(6, self.random(1, self.steps))
        return 3 * F.mse_loss(network(old.images, old.tasks), extras["logits"])


class GathersTwoBatches(Mechanism):
    def setup(self, network, optimiser):
        self.waiting = collections.deque()

    def choose_batches(self, batch):
        self.waiting.append(batch)
        return self.remaining_batches() if len(self.waiting) == 2 else []

    def remaining_batches(self):
        batches = [Batch.join(self.waiting)] if self.waiting else []
        self.waiting.clear()
        return batches


class Phase(enum.Enum):
    LEARN = 1
    CONSOLIDATE = 2


@dataclasses.dataclass(frozen=True)
class Key:
    stage: int
    phase: Phase


def make_key(stage):
    return Key(stage.number, Phase.CONSOLIDATE if stage.number > 1 else Phase.LEARN)


class KeepsBooks(Mechanism):
    @dataclasses.dataclass
    class Entry:
        steps: int = 0
        squash: object = None

    def setup(self, network, optimiser):
        self.books, self.digests = {}, set()

    def begin_stage(self, network, optimiser, stage):
        self.key = make_key(stage)
        self.books[self.key] = self.Entry(squash=torch.tanh if stage.is_last else F.softplus)

    def change_loss(self, logits, batch, loss):
        entry = self.books[self.key]
        entry.steps += 1
        self.digests.add(batch.labels.numpy().tobytes())
        strength = self.key.phase.value * entry.steps / len(self.digests)
        return loss + strength * entry.squash(logits).square().mean()


class TeachersByStage(Mechanism):
    def setup(self, network, optimiser):
        self.teachers = collections.OrderedDict()

    def change_loss(self, logits, batch, loss):
        for stage, teacher in self.teachers.items():
            with torch.no_grad():
                old = teacher(batch.images, batch.tasks).softmax(1)
            loss = loss + stage * F.kl_div(logits.log_softmax(1), old, reduction="batchmean")
        return loss

    def end_stage(self, network, stage, shown):
        self.teachers[stage.number] = copy.deepcopy(network).eval().requires_grad_(False)


# Networks that answer in the trained one's place.


class Ema:
    def __init__(self, network):
        self.shadow, self.updates = copy.deepcopy(network), 0

    def update(self, network):
        self.updates += 1
        for slow, fast in zip(self.shadow.parameters(), network.parameters(), strict=True):
            slow.lerp_(fast, max(0.3, 1 / self.updates))


class EmaInAHelper(Mechanism):
    def setup(self, network, optimiser):
        self.ema = Ema(network)

    def after_step(self, network, optimiser):
        self.ema.update(network)

    def evaluated_network(self, network):
        return self.ema.shadow


class MeanTeacher(Mechanism):
    def setup(self, network, optimiser):
        self.ema = Ema(network)

    def change_loss(self, logits, batch, loss):
        return loss + 30 * F.mse_loss(logits, self.ema.shadow(batch.images, batch.tasks).detach())

    def after_step(self, network, optimiser):
        self.ema.update(network)


class TorchEma(Mechanism):
    def setup(self, network, optimiser):
        rule = swa_utils.get_ema_multi_avg_fn(0.7)
        self.average = swa_utils.AveragedModel(network, multi_avg_fn=rule)

    def after_step(self, network, optimiser):
        self.average.update_parameters(network)

    def evaluated_network(self, network):
        return self.average


class SwaPerStage(Mechanism):
    def setup(self, network, optimiser):
        self.average = network

    def begin_stage(self, network, optimiser, stage):
        self.average = swa_utils.AveragedModel(network)

    def after_step(self, network, optimiser):
        self.average.update_parameters(network)

    def evaluated_network(self, network):
        return self.average


class Corrected(nn.Module):
    def __init__(self, network, counts):
        super().__init__()
        self.network, self.counts = network, counts

    def forward(self, images, tasks):
        return self.network(images, tasks) - (self.counts / self.counts.sum()).log()


class CorrectsForClassCounts(Mechanism):
    def setup(self, network, optimiser):
        self.counts_seen = torch.ones(self.spec.n_classes)

    def change_loss(self, logits, batch, loss):
        self.counts_seen += batch.labels.bincount(minlength=self.spec.n_classes)
        return loss

    def evaluated_network(self, network):
        return Corrected(network, self.counts_seen)


class Ensemble(nn.ModuleList):
    def forward(self, images, tasks):
        return sum(member(images, tasks) for member in self) / len(self)


class SnapshotEnsemble(Mechanism):
    def setup(self, network, optimiser):
        self.ensemble = Ensemble([network])

    def end_stage(self, network, stage, shown):
        self.ensemble.append(copy.deepcopy(network))

    def evaluated_network(self, network):
        return self.ensemble


SINGLE = [
    each
    for each in [*globals().values()]
    if isinstance(each, type) and issubclass(each, Mechanism) and each is not Mechanism
]
COMBINED = [
    [Sam, WeightsHalvesUnequally, LabelSmoothing],
    [GathersTwoBatches, Mixup, SchedulerInSetup, TorchEma],
    [PruneAfterEachStage, TeachersByStage, FreezeInSecondStage],
]
CASES = {
    "+".join(each.__name__ for each in parts): parts
    for parts in [*([each] for each in SINGLE), *COMBINED]
}
