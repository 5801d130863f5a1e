"""The methods, one short file each."""

from seqbench_baselines.mechanisms.bias_reset import BiasReset
from seqbench_baselines.mechanisms.continual_backprop import ContinualBackprop
from seqbench_baselines.mechanisms.ewc import Ewc
from seqbench_baselines.mechanisms.fire import Fire
from seqbench_baselines.mechanisms.head_reset import HeadReset
from seqbench_baselines.mechanisms.jump_reset import JumpReset
from seqbench_baselines.mechanisms.l2 import L2
from seqbench_baselines.mechanisms.l2_init import L2Init
from seqbench_baselines.mechanisms.lwf import Lwf
from seqbench_baselines.mechanisms.maml import Maml
from seqbench_baselines.mechanisms.redo import Redo
from seqbench_baselines.mechanisms.reinit import Reinit
from seqbench_baselines.mechanisms.repeat import Repeat
from seqbench_baselines.mechanisms.replay import Replay
from seqbench_baselines.mechanisms.shrink_perturb import ShrinkPerturb
from seqbench_baselines.mechanisms.snr import Snr
from seqbench_baselines.mechanisms.spectral import Spectral
from seqbench_baselines.mechanisms.upgd import Upgd

__all__ = [
    "L2",
    "BiasReset",
    "ContinualBackprop",
    "Ewc",
    "Fire",
    "HeadReset",
    "JumpReset",
    "L2Init",
    "Lwf",
    "Maml",
    "Redo",
    "Reinit",
    "Repeat",
    "Replay",
    "ShrinkPerturb",
    "Snr",
    "Spectral",
    "Upgd",
]
