"""Our side of each race. Every function returns seconds, or a share."""

import tempfile
import time

import gymnasium
import numpy as np
import torch

import seqbench
from benchmarks import loads
from seqbench.data.scenes.descriptions import describe_scenes
from seqbench.data.scenes.render import Renderer
from seqbench.engine.plan import batch_slices
from seqbench_baselines import Learner
from seqbench_baselines.networks.fast.backend import has_native_bf16


def small_training() -> float:
    batches, plan = loads.batches(loads.mastery()), loads.mastery().plan(0)
    agent, started = Learner(batches.spec, 0), time.perf_counter()
    for epoch in range(loads.SMALL_TRIALS // 2000):
        for batch in batches.batches(plan.epoch(2, epoch + 1), batch_slices(2000, 50), None):
            agent.learn(batch)
    return time.perf_counter() - started


def mastery_work() -> float:
    return seqbench.run(loads.mastery(), "sequential").seconds.total


def paper_training() -> float:
    spec, batch = loads.paper_batch()
    agent, started = Learner(spec, 0), time.perf_counter()
    agent.learn(batch)
    return time.perf_counter() - started


def path_run() -> float:
    return seqbench.run(loads.path(), "finetune").seconds.total


def stream_run() -> float:
    return seqbench.run(loads.stream(), "sequential").seconds.total


def harness_share() -> float:
    with tempfile.TemporaryDirectory() as out:
        scenario = seqbench.make("Mastery-Color-Small-v0", stages=3)
        seconds = seqbench.run(scenario, "sequential", 1000, out=out).seconds
    return 1 - seconds.agent / seconds.total


def gymnasium_share() -> float:
    """All but `learn` and `predict`, so the loop that a user must write counts against us."""
    env = gymnasium.make("seqbench/Mastery-Color-Small-v0", stages=3)
    agent = Learner(env.get_wrapper_attr("agent_spec"), 1000)
    action, inside = np.zeros(env.action_space.shape or (), np.float32), 0.0
    started = time.perf_counter()
    seen, info = env.reset(seed=1000)
    while "record" not in info:
        images, tasks = torch.from_numpy(seen["images"]), torch.from_numpy(seen["tasks"])
        if seen["training"]:
            rows, columns = np.nonzero(seen["mask"])
            seen, *_, info = env.step(action)
            labels, ids = map(torch.from_numpy, (info["labels"][rows, columns], info["ids"]))
            batch, entered = (
                seqbench.Batch(images, tasks[columns], labels, ids),
                time.perf_counter(),
            )
            agent.learn(batch)
            inside += time.perf_counter() - entered
        else:
            asked, entered = tasks[tasks >= 0], time.perf_counter()
            logits = agent.predict(images, asked)
            inside += time.perf_counter() - entered
            action[:, : len(asked)] = logits.float().numpy()
            seen, *_, info = env.step(action)
    return 1 - inside / (time.perf_counter() - started)


def rendering() -> float:
    """From nothing: the descriptions and the sprites are made in this time too."""
    started = time.perf_counter()
    scenes = describe_scenes(loads.PICTURES, 0, "train")
    renderer = Renderer(scenes.frame, 160, 120)
    for start in range(0, len(scenes), 200):
        renderer.draw(scenes[start : start + 200])
    return time.perf_counter() - started


def matrix_flops(paper: bool) -> float:
    """In the precision that the network of that size trains in."""
    bf16 = paper and has_native_bf16(torch.device("cpu"))
    square = torch.randn(1024, 1024).to(torch.bfloat16 if bf16 else torch.float32)
    started = time.perf_counter()
    for _ in range(20):
        square @ square
    return 20 * 2 * 1024**3 / (time.perf_counter() - started)


def flops_per_trial(paper: bool) -> float:
    """Of a dense forward and backward pass."""
    from torch.utils.flop_counter import FlopCounterMode

    from benchmarks.peers import PlainNetwork

    images = torch.rand(2, 3, *((120, 160) if paper else (48, 64)))
    with FlopCounterMode(display=False) as counter:
        PlainNetwork(paper)(images, torch.tensor([0, 1])).sum().backward()
    return counter.get_total_flops() / 2
