"""A stream of your own: each task tells apart a new pair of classes, from any labelled set.

seqbench run Stream-Pairs-Textures-Small-v0 --import examples/own_stream.py --agent sequential
"""

import numpy as np

import seqbench


def pairs(request: seqbench.TaskRequest) -> seqbench.StreamTask:
    first, second = request.random().permutations(request.n_classes)[:2]
    rows = np.flatnonzero(np.isin(request.labels, (first, second)))
    return seqbench.StreamTask(rows, labels=request.labels[rows] == second)


for data in ("Textures", "FashionMNIST", "CIFAR10", "CIFAR100", "Custom"):
    seqbench.register(
        f"Stream-Pairs-{data}-Small-v0",
        seqbench.Stream(pairs, own_outputs=True, n_classes=2),
        data,
        defaults={"tasks": 100, "trials": 1_000, "batch_size": 25, "train_size": 5_000},
        reference=seqbench.Reference("convnet-heads", lr=3e-3),
    )
