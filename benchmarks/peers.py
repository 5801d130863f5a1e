"""The peers' side of the speed benchmark: the same networks and data, as usually written."""

import contextlib
import io
import time
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision.transforms import v2

import seqbench
from benchmarks import loads
from seqbench_baselines import ResNet
from seqbench_baselines.networks.architecture import Architecture


class PlainNetwork(nn.Module):
    """The reference network from stock layers, in fp32 and the default memory layout."""

    def __init__(self, paper: bool) -> None:
        super().__init__()
        filters = (3, 16, 32, 48, 64) if paper else (3, 16, 24, 32, 48)
        widths = (4480 + 30, 512, 512, 512, 512) if paper else (576 + 30, 128, 128, 128)
        self.convolutions, self.hidden = nn.Sequential(), nn.Sequential()
        for c_in, c_out in zip(filters, filters[1:], strict=False):  # noqa: RUF007
            conv, rest = nn.Conv2d(c_in, c_out, 3, padding=1), [nn.ReLU(), nn.BatchNorm2d(c_out)]
            if paper:
                layers = [conv, *rest, nn.MaxPool2d(2)]
            elif c_in == 3:
                layers = [nn.Conv2d(c_in, c_out, 4, 2, 1), *rest]
            else:
                layers = [conv, nn.MaxPool2d(2), *rest]
            self.convolutions.extend(layers)
        for n_in, n_out in zip(widths, widths[1:], strict=False):  # noqa: RUF007
            self.hidden.extend([nn.Linear(n_in, n_out), nn.ReLU()])
        self.hidden.append(nn.Linear(widths[-1], 2))

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits of each image for its task."""
        features = self.convolutions((images - 0.5) / 0.2).flatten(1)
        return self.hidden(torch.cat([features, F.one_hot(tasks, 30)], 1))


def _experience(dataset: Any, n: int) -> Any:
    """Return the first n trials as ready float tensors, which spares Avalanche any decoding."""
    from seqbench.avalanche.streams import experience, stream

    images = torch.stack([dataset.image(row) for row in range(n)])
    made = experience(0, images.__getitem__, dataset.targets[:n], dataset.tasks[:n])
    return stream("train", [made], n_classes=2)[0]


@cache
def _stage(number: int) -> tuple[Any, Any]:
    scenario = loads.mastery()
    n_trials = sum(seqbench.allocate("baseline", number, 2000))
    train = _experience(seqbench.stage_dataset(scenario, number), n_trials)
    return train, _experience(seqbench.stage_dataset(scenario, number, "validation"), 1000)


def _naive() -> Any:
    from avalanche.training import Naive

    from seqbench.avalanche import TaskConditioned

    model = TaskConditioned(PlainNetwork(paper=False))
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-4)
    return Naive(model=model, optimizer=optimiser, train_mb_size=50, eval_mb_size=50)


def mastery() -> float:
    """Time an epoch and a validation in each stage of mastery, with Avalanche's `Naive`."""
    from seqbench.avalanche import KeepProportions

    stages = [_stage(number) for number in range(1, 11)]
    with contextlib.redirect_stdout(io.StringIO()):
        strategy, started = _naive(), time.process_time()
        strategy.plugins.insert(0, KeepProportions())
        for number, (train, _) in enumerate(stages, 1):
            strategy.train(train)
            strategy.eval([validation for _, validation in stages[:number]])
    return time.process_time() - started


def paper_step() -> float:
    """Time one training step of the mastery paper's network, made of stock layers."""
    network, batch = PlainNetwork(paper=True), loads.paper_batch()[1]
    optimiser = torch.optim.Adam(network.parameters(), 5e-4, weight_decay=1e-4)
    started = time.process_time()
    F.cross_entropy(network(batch.images, batch.tasks), batch.labels).backward()
    optimiser.step()
    return time.process_time() - started


class _PerImage(Dataset[tuple[Tensor, int]]):
    def __init__(self, split: str, blurred: bool) -> None:
        own = loads.path().data.splits[split]
        self._pairs = TensorDataset(torch.tensor(own.pixels), torch.tensor(own.labels[:, 0]).long())
        blur = [v2.Resize(8), v2.Resize(32)] if blurred else []
        self._transform = v2.Compose([v2.ToDtype(torch.float32, scale=True), *blur])

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> Any:
        image, label = self._pairs[index]
        return self._transform(image), label


def path() -> float:
    """Time a path with stock layers, and torchvision's transforms in a `DataLoader`."""
    network: Any = ResNet(loads.spec(loads.path()), form=Architecture(fused=False))
    network.to(memory_format=torch.contiguous_format)

    def logits(images: Tensor) -> Tensor:
        x = network.blocks(network.stem((images - network.mean) / network.std))
        return network.head(x.mean((2, 3)))

    @torch.no_grad()
    def score(split: str, *blurs: bool) -> None:
        network.eval()
        for blurred in blurs:
            for images, labels in DataLoader(_PerImage(split, blurred), 64):
                F.cross_entropy(logits(images), labels).item()

    started = time.process_time()
    score("test", True, False)
    for blurred in (True, False):
        optimiser = torch.optim.Adam(network.parameters())
        for _ in range(loads.PATH_EPOCHS):
            network.train()
            for images, labels in DataLoader(_PerImage("train", blurred), 64, shuffle=True):
                optimiser.zero_grad()
                F.cross_entropy(logits(images), labels).backward()
                optimiser.step()
            score("validation", blurred)
            if not blurred:
                score("test", False)
        score("test", True, False)
    return time.process_time() - started


class _PlainLoop:
    """Collects each stage's batches from a stream, and then times a plain loop over them.

    The loop answers a batch, learns from it, and clips the weights as the user's mechanism does.
    """

    def __init__(self, spec: seqbench.Spec, network: nn.Sequential) -> None:
        assert spec.reference
        self.spec, self.network, self.seconds = spec, network, 0.0
        self.optimiser = torch.optim.Adam(network.parameters(), spec.reference.lr)
        self.weights = [weight for weight in network.parameters() if weight.ndim > 1]
        self.bounds = [2 / weight[0].numel() ** 0.5 for weight in self.weights]
        self.ready: list[tuple[Tensor, Tensor]] = []
        self.correct, self.clipped = 0, torch.zeros(())

    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        return torch.zeros(len(images), len(tasks), self.spec.n_classes)

    def learn(self, batch: seqbench.Batch) -> None:
        self.ready.append((2 * batch.images - 1, batch.labels))

    def before_check(self) -> None:
        started = time.process_time()
        for images, labels in self.ready:
            with torch.no_grad():
                self.correct += int((self.network(images).argmax(1) == labels).sum())
            self.optimiser.zero_grad()
            F.cross_entropy(self.network(images), labels).backward()
            self.optimiser.step()
            with torch.no_grad():
                for weight, bound in zip(self.weights, self.bounds, strict=True):
                    self.clipped += (weight.abs() > bound).sum()
                    weight.clamp_(-bound, bound)
        self.seconds += time.process_time() - started
        self.ready = []


def _plain_loop(scenario: seqbench.Scenario, *hidden: nn.Module, n_features: int) -> float:
    spec = loads.spec(scenario)
    loop = _PlainLoop(spec, nn.Sequential(*hidden, nn.Linear(n_features, spec.n_classes)))
    torch.set_flush_denormal(True)  # as our learner does, since denormal numbers are slow
    try:
        seqbench.run(scenario, lambda spec, seed: loop, 1000)
    finally:
        torch.set_flush_denormal(False)
    return loop.seconds


def novel() -> float:
    """Time a plain loop over the batches of `Novel`, with the convnet made of stock layers."""
    layers: list[nn.Module] = []
    for c_in, c_out in ((3, 16), (16, 16), (16, 32)):
        layers += [nn.Conv2d(c_in, c_out, 4, 2, 1), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(512, 64), nn.ReLU()]
    return _plain_loop(loads.novel(), *layers, n_features=64)


def permuted() -> float:
    """Time a plain loop over the batches of `Permuted`, with the same two hidden layers."""
    layers = [nn.Flatten(), nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU()]
    return _plain_loop(loads.permuted(), *layers, n_features=100)


def warm_up() -> None:
    """Import torch's optimisers, as a process does only once."""
    torch.optim.Adam(nn.Linear(1, 1).parameters()).step()
