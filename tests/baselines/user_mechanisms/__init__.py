"""Small mechanisms in the many styles in which researchers write PyTorch.

Each one works on any built-in network, in a run of three stages with about three steps each.
"""

from seqbench_baselines import Mechanism
from tests.baselines.user_mechanisms import (
    activations,
    averages,
    layers,
    losses,
    optimisers,
    torch_hooks,
    weights,
)

SINGLE = [
    each
    for module in (optimisers, layers, activations, torch_hooks, weights, losses, averages)
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Mechanism) and each is not Mechanism
]
COMBINED = [
    [weights.Sam, weights.WeightsHalvesUnequally, losses.LabelSmoothing],
    [losses.GathersTwoBatches, losses.Mixup, optimisers.SchedulerInSetup, averages.TorchEma],
    [torch_hooks.PruneAfterEachStage, losses.TeachersByStage, layers.FreezeInSecondStage],
]
CASES = {
    "+".join(each.__name__ for each in parts): parts
    for parts in [*([each] for each in SINGLE), *COMBINED]
}
