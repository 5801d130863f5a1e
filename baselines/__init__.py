"""Reference learners for seqbench, one per module. They use its public interface only."""

from seqbench_baselines.network import ReferenceNetwork
from seqbench_baselines.resnet import ResNet

__all__ = ["ReferenceNetwork", "ResNet"]
