"""Learners made of a network, an optimiser and mechanisms. They use only public names."""

from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.mastery import ReferenceNetwork
from seqbench_baselines.networks.resnet import ResNet

__all__ = ["Learner", "Mechanism", "Network", "ReferenceNetwork", "ResNet"]
