"""A blur path on your own images, against its control. `data` may also be a folder or an .npz."""

import torch
from torch.utils.data import TensorDataset

import seqbench

# Noisy stripes in two directions stand in for your data.
generator = torch.Generator().manual_seed(0)
labels = torch.arange(400) % 2
stripes = (torch.arange(32) // 2 % 2).expand(32, 32)
images = 0.3 * torch.stack([stripes, stripes.T])[labels] + 0.7 * torch.rand(
    400, 32, 32, generator=generator
)

losses = {}
for control in (None, "scratch"):
    data = TensorDataset(images, labels)
    scenario = seqbench.make("Path-Blur-Custom-Small-v0", data=data, epochs=5, control=control)
    losses[control] = seqbench.score(seqbench.run(scenario, "finetune", seed=0))["test_loss"]
print(f"test loss {losses[None]:.3f}, gap {losses[None] - losses['scratch']:+.3f}")
