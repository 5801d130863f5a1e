"""A complete agent with its own training loop. Try it with:

seqbench check examples/own_agent.py:TinyNet
seqbench run Stream-Split-Textures-Small-v0 --agent examples/own_agent.py:TinyNet
"""

import torch
from torch import nn


class TinyNet:
    def __init__(self, spec, seed, lr=3e-3):
        torch.manual_seed(seed)
        self.network = nn.Sequential(
            nn.Conv2d(spec.image_shape[0], 32, 3, stride=2),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(1),
            nn.Flatten(),
            nn.Linear(32, spec.n_tasks * spec.n_classes),
            nn.Unflatten(1, (spec.n_tasks, spec.n_classes)),
        ).to(spec.device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), lr)

    def learn(self, batch):
        logits = self.network.train()(batch.images)[range(len(batch)), batch.tasks]
        self.optimiser.zero_grad()
        nn.functional.cross_entropy(logits, batch.labels).backward()
        self.optimiser.step()

    @torch.no_grad()
    def predict(self, images, tasks):
        return self.network.eval()(images)[:, tasks]
