"""`sequential` with another height of its one-hot task code, to see what the height does to M1."""

from dataclasses import dataclass

import torch

from seqbench_baselines.learner import Positive
from seqbench_baselines.network import ReferenceNetwork
from seqbench_baselines.sequential import Sequential


@dataclass(eq=False, kw_only=True)
class TaskCode(Sequential):
    height: Positive = 10.0

    def make_network(self) -> ReferenceNetwork:
        network = super().make_network()
        network.codes = self.height * torch.eye(self.spec.n_tasks)
        return network
