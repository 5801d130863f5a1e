"""Measures whether bf16 changes the trials to criterion of `sequential`, paired by seed.

python -m benchmarks.precision [--seeds N] [--stages K]
"""

import argparse
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import seqbench
from seqbench_baselines.networks.fast.backend import has_native_bf16

_aten = torch.ops.aten
_PRODUCTS = (_aten.convolution, _aten.convolution_backward, _aten.mm, _aten.addmm)


class RoundedProducts(TorchDispatchMode):
    """Emulates bf16 hardware at fp32's speed: inputs and outputs are bf16, and sums are fp32."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket not in _PRODUCTS or args[0].dtype != torch.bfloat16:
            return op(*args, **kwargs or {})
        exact = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {})
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, exact)


def main() -> None:
    """Run each seed in both precisions, and print the mean ratio with its 95% interval."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--stages", type=int, default=3)
    chosen = parser.parse_args()
    scenario = seqbench.make("Mastery-Color-Small-v0", stages=chosen.stages, test_size=100)
    native = has_native_bf16(torch.device("cpu"))

    def needed(seed: int, precision: str) -> list[int]:
        with RoundedProducts() if precision == "bf16" and not native else nullcontext():
            record = seqbench.run(
                scenario, "sequential", seed, agent_options={"precision": precision}
            )
        if record.status == "censored":
            raise SystemExit(f"Seed {seed} is censored in {precision}, so there is no ratio.")
        return [row[-1] for row in seqbench.score(record)["trials_to_criterion"]]

    logs = []
    for seed in range(1000, 1000 + chosen.seeds):
        exact, rounded = needed(seed, "fp32"), needed(seed, "bf16")
        logs.append(np.log(np.divide(rounded, exact)).mean())
        print(f"seed {seed}: fp32 {exact}, bf16 {rounded}", flush=True)
    low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
    kind = "native" if native else "emulated"
    print(
        f"bf16 ({kind}) / fp32: {np.exp(np.mean(logs)):.2f}, 95% interval {low:.2f} to {high:.2f}"
    )


if __name__ == "__main__":
    main()
