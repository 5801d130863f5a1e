"""The built-in learner, and the parts that a learning method is written from."""

from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import Mechanism, Unsuited
from seqbench_baselines.memory import Memory
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.mastery import ReferenceNetwork
from seqbench_baselines.networks.resnet import ResNet
from seqbench_baselines.networks.units import Units

__all__ = [
    "Learner",
    "Mechanism",
    "Memory",
    "Network",
    "ReferenceNetwork",
    "ResNet",
    "Units",
    "Unsuited",
]
