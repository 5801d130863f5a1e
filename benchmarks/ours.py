"""seqbench's side of each row of the speed benchmark. Times are the process's CPU seconds."""

import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch

import seqbench
from benchmarks import loads
from seqbench.data.scenes.descriptions import describe_scenes
from seqbench.data.scenes.render import Renderer
from seqbench_baselines import Learner

USERS_MECHANISM = f"{Path(__file__).parents[1] / 'examples' / 'own_mechanism.py'}:Clip"


def _whole_run(scenario: seqbench.Scenario, agent: str) -> float:
    """Time a run with its checkpoints and its record, once the images have been rendered."""
    _ = scenario.data
    with tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        seqbench.run(scenario, agent, 1000, out=out)
        return time.process_time() - started


def novel() -> float:
    """Time a run of `Novel` with a user's mechanism."""
    return _whole_run(loads.novel(), USERS_MECHANISM)


def permuted() -> float:
    """Time a run of `Permuted` with a user's mechanism."""
    return _whole_run(loads.permuted(), USERS_MECHANISM)


def path() -> float:
    """Time a run of plain fine-tuning along a path."""
    return _whole_run(loads.path(), "finetune")


def mastery() -> float:
    """Time a run of plain sequential training in mastery."""
    return _whole_run(loads.mastery(), "sequential")


def paper_step() -> float:
    """Time one training step of the mastery paper's network."""
    spec, batch = loads.paper_batch()
    agent, started = Learner(spec, 0), time.process_time()
    agent.learn(batch)
    return time.process_time() - started


def warm_up() -> None:
    """Import torch's optimisers and load the compiled kernels, as a process does only once."""
    small = seqbench.make("Stream-Novel-Patterns-Small-v0", tasks=1, trials=32)
    for network in ("convnet", "resnet-small", "mastery-small-v0", "mastery-paper"):
        seqbench.run(small, "sequential", agent_options={"network": network})


def harness_share() -> float:
    """Return the share of a run's elapsed time that is spent outside the agent's methods."""
    with tempfile.TemporaryDirectory() as out:
        scenario = seqbench.make("Mastery-Color-Small-v0", stages=3)
        seconds = seqbench.run(scenario, "sequential", 1000, out=out).seconds
    return 1 - seconds.agent / seconds.total


def gymnasium_share() -> float:
    """Return the share of an episode's time outside `learn` and `predict`, with the user's loop."""
    env = gymnasium.make("seqbench/Mastery-Color-Small-v0", stages=3)
    agent = Learner(env.get_wrapper_attr("agent_spec"), 1000)
    action, inside = np.zeros(env.action_space.shape or (), np.float32), 0.0
    started = time.process_time()
    seen, info = env.reset(seed=1000)
    while "record" not in info:
        images, tasks = torch.from_numpy(seen["images"]), torch.from_numpy(seen["tasks"])
        if seen["training"]:
            rows, columns = np.nonzero(seen["mask"])
            seen, *_, info = env.step(action)
            labels, ids = map(torch.from_numpy, (info["labels"][rows, columns], info["ids"]))
            batch, entered = (
                seqbench.Batch(images, tasks[columns], labels, ids),
                time.process_time(),
            )
            agent.learn(batch)
            inside += time.process_time() - entered
        else:
            asked, entered = tasks[tasks >= 0], time.process_time()
            logits = agent.predict(images, asked)
            inside += time.process_time() - entered
            action[:, : len(asked)] = logits.float().numpy()
            seen, *_, info = env.step(action)
    return 1 - inside / (time.process_time() - started)


def rendering() -> float:
    """Time the rendering of scenes at 160×120, with the making of descriptions and sprites."""
    started = time.process_time()
    scenes = describe_scenes(loads.PICTURES, 0, "train")
    renderer = Renderer(scenes.frame, 160, 120)
    for start in range(0, len(scenes), 200):
        renderer.draw(scenes[start : start + 200])
    return time.process_time() - started
