"""Learners made of a network, an optimiser and mechanisms. They use only public names."""

from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import Mechanism, Step
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.mastery import ReferenceNetwork
from seqbench_baselines.networks.resnet import ResNet
from seqbench_baselines.networks.units import Units

__all__ = ["Learner", "Mechanism", "Network", "ReferenceNetwork", "ResNet", "Step", "Units"]
