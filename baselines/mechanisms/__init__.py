"""The built-in learning methods. Each is a `Mechanism` in a file of its own."""

from seqbench_baselines.mechanisms.a_gem import AGem
from seqbench_baselines.mechanisms.augment import Augment
from seqbench_baselines.mechanisms.bias_reset import BiasReset
from seqbench_baselines.mechanisms.continual_backprop import ContinualBackprop
from seqbench_baselines.mechanisms.derpp import Derpp
from seqbench_baselines.mechanisms.er_ace import ErAce
from seqbench_baselines.mechanisms.ewc import Ewc
from seqbench_baselines.mechanisms.fire import Fire
from seqbench_baselines.mechanisms.fourier import Fourier
from seqbench_baselines.mechanisms.hare_tortoise import HareTortoise
from seqbench_baselines.mechanisms.head_reset import HeadReset
from seqbench_baselines.mechanisms.jump_reset import JumpReset
from seqbench_baselines.mechanisms.l2 import L2
from seqbench_baselines.mechanisms.l2_init import L2Init
from seqbench_baselines.mechanisms.lwf import Lwf
from seqbench_baselines.mechanisms.maml import Maml
from seqbench_baselines.mechanisms.muon import Muon
from seqbench_baselines.mechanisms.normalize_project import NormalizeProject
from seqbench_baselines.mechanisms.parseval import Parseval
from seqbench_baselines.mechanisms.redo import Redo
from seqbench_baselines.mechanisms.reinit import Reinit
from seqbench_baselines.mechanisms.repeat import Repeat
from seqbench_baselines.mechanisms.replay import Replay
from seqbench_baselines.mechanisms.sam import Sam
from seqbench_baselines.mechanisms.shrink_perturb import ShrinkPerturb
from seqbench_baselines.mechanisms.si import Si
from seqbench_baselines.mechanisms.snr import Snr
from seqbench_baselines.mechanisms.spectral import Spectral
from seqbench_baselines.mechanisms.upgd import Upgd
from seqbench_baselines.mechanisms.weight_clipping import WeightClipping

__all__ = [
    "L2",
    "AGem",
    "Augment",
    "BiasReset",
    "ContinualBackprop",
    "Derpp",
    "ErAce",
    "Ewc",
    "Fire",
    "Fourier",
    "HareTortoise",
    "HeadReset",
    "JumpReset",
    "L2Init",
    "Lwf",
    "Maml",
    "Muon",
    "NormalizeProject",
    "Parseval",
    "Redo",
    "Reinit",
    "Repeat",
    "Replay",
    "Sam",
    "ShrinkPerturb",
    "Si",
    "Snr",
    "Spectral",
    "Upgd",
    "WeightClipping",
]
