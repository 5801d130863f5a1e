"""The other side of each race: the same networks and data, as they are usually written."""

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
        features = self.convolutions((images - 0.5) / 0.2).flatten(1)
        return self.hidden(torch.cat([features, F.one_hot(tasks, 30)], 1))


def _experience(dataset: Any, n: int) -> Any:
    """The first n trials as ready float tensors, which spares Avalanche any decoding."""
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


def small_training() -> float:
    """Stage 2 has two tasks in equal shares, so Avalanche's loader oversamples nothing."""
    train, _ = _stage(2)
    with contextlib.redirect_stdout(io.StringIO()):
        strategy, started = _naive(), time.perf_counter()
        for _ in range(loads.SMALL_TRIALS // 2000):
            strategy.train(train)
    return time.perf_counter() - started


def mastery_work() -> float:
    from seqbench.avalanche import KeepProportions

    stages = [_stage(number) for number in range(1, 11)]
    with contextlib.redirect_stdout(io.StringIO()):
        strategy, started = _naive(), time.perf_counter()
        strategy.plugins.insert(0, KeepProportions())
        for number, (train, _) in enumerate(stages, 1):
            strategy.train(train)
            strategy.eval([validation for _, validation in stages[:number]])
    return time.perf_counter() - started


def paper_training() -> float:
    network, batch = PlainNetwork(paper=True), loads.paper_batch()[1]
    optimiser = torch.optim.Adam(network.parameters(), 5e-4, weight_decay=1e-4)
    started = time.perf_counter()
    F.cross_entropy(network(batch.images, batch.tasks), batch.labels).backward()
    optimiser.step()
    return time.perf_counter() - started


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


def path_run() -> float:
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

    started = time.perf_counter()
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
    return time.perf_counter() - started


def stream_run() -> float:
    """Each task permutes all its images at once, and has no test or diagnostics."""
    train, rules = loads.stream().data.splits["train"], loads.stream().rules
    images, labels = torch.tensor(train.pixels).flatten(1) / 127.5 - 1, torch.tensor(train.labels)
    started, correct = time.perf_counter(), 0
    hidden = [nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU()]
    network = nn.Sequential(*hidden, nn.Linear(100, 10))
    optimiser = torch.optim.Adam(network.parameters())
    for _ in range(rules.tasks):
        order = torch.randperm(len(images))
        task = images[order][:, torch.randperm(784)], labels[order, 0].long()
        for x, y in zip(*(each.split(rules.batch_size) for each in task), strict=True):
            with torch.no_grad():
                correct += int((network(x).argmax(1) == y).sum())
            optimiser.zero_grad()
            F.cross_entropy(network(x), y).backward()
            optimiser.step()
    return time.perf_counter() - started
