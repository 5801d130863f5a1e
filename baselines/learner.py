"""What the baselines share: one network, Adam, and a step on each batch.

A learner is a dataclass, and its fields are its options.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from seqbench import Batch, Spec
from seqbench_baselines.fast import backend
from seqbench_baselines.network import ReferenceNetwork
from seqbench_baselines.resnet import ResNet

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Precision = Literal["auto", "fp32", "bf16"]

Network = TypeVar("Network", ReferenceNetwork, ResNet)

_PIXELS_AT_ONCE = 2**18  # at a check; more would not stay in the processor's cache


@dataclass(eq=False)
class Learner(ABC, Generic[Network]):
    spec: Spec
    seed: int
    _: KW_ONLY
    precision: Precision = "auto"
    """auto is bf16 at Paper size where the processor has it natively, else fp32.

    At Small size bf16 gains too little to be worth results that depend on the processor's kind.
    Weights and Adam stay in fp32.
    """

    kept: ClassVar[tuple[str, ...]] = ()
    """Attributes that belong to the state, beside the network and the optimiser."""

    def __post_init__(self) -> None:
        if self.precision == "auto":
            gains = self.spec.size == "paper" and backend.has_native_bf16(self.spec.device)
            self.precision = "bf16" if gains else "fp32"
        backend.keep_freed_memory()
        self.network: Network = self.fresh_network()
        self.optimiser = self.make_optimiser()

    @abstractmethod
    def make_network(self) -> Network: ...

    @abstractmethod
    def make_optimiser(self) -> torch.optim.Optimizer: ...

    def fresh_network(self, *key: int) -> Network:
        """Newly initialised weights, which depend on the seed and the key alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.random(*key).integers(2**62)))
            return self.make_network().to(self.spec.device)

    def random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(key), *key])

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.spec.device.type, torch.bfloat16, self.precision == "bf16")

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.network(batch.distinct_images, batch.tasks), batch.labels)

    def backward(self, batch: Batch) -> None:
        with self.autocast():
            loss = self.loss(batch)
        loss.backward()

    def learn(self, batch: Batch) -> None:
        if not self.network.training:
            self.network.train()
        with backend.steady(self.spec.device):
            self.optimiser.zero_grad()
            self.backward(batch)
            self.optimiser.step()

    @torch.no_grad()
    def predict(self, images: Tensor, tasks: Tensor) -> Tensor:
        if self.network.training:
            self.network.eval()
        at_once = max(1, _PIXELS_AT_ONCE // images[0, 0].numel()) if images.is_cpu else len(images)
        with backend.steady(self.spec.device), self.autocast():
            return torch.cat([self.network.every_task(x, tasks) for x in images.split(at_once)])

    def state_dict(self) -> dict[str, Any]:
        state = {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}
        return state | {name: getattr(self, name) for name in self.kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        for name in self.kept:
            setattr(self, name, state[name])
