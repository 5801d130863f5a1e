"""Numbers that describe a ResNet's weights and activity."""

import torch
from torch import Tensor, nn

from seqbench_baselines.resnet import ResNet
from seqbench_baselines.units import relative_activity, watching

DORMANT_BELOW = 0.1


def effective_rank(features: Tensor) -> float:
    """The exponential of the entropy of the normalised singular values. NaN if all are zero."""
    values = torch.linalg.svdvals(features.cpu().double())
    return float(torch.special.entr(values / values.sum()).sum().exp())


@torch.no_grad()
def diagnose(network: ResNet, images: Tensor) -> dict[str, float]:
    numbers = {}
    for kind in ("bias", "weight"):
        tensors = [p for name, p in network.named_parameters() if name.endswith(kind)]
        numbers[f"{kind}_mean"] = float(torch.cat([p.flatten() for p in tensors]).mean())
        numbers[f"{kind}_norm"] = float(sum(p.norm() for p in tensors))

    def measure(output: Tensor) -> Tensor:
        dormant = relative_activity(output.mean((0, 2, 3))) < DORMANT_BELOW
        return torch.tensor(
            [int((output > 0).sum()), output.numel(), int(dormant.sum()), len(dormant)]
        )

    with watching([m for m in network.modules() if isinstance(m, nn.ReLU)], measure) as counts:
        features = network.eval().features(images)
    active, outputs, dormant, units = torch.stack(counts).sum(0).tolist()
    return numbers | {
        "active_share": active / outputs,
        "dormant_share": dormant / units,
        "effective_rank": effective_rank(features),
    }
