"""Your own loop around a Gymnasium environment, with a linear model of each colour histogram."""

import gymnasium
import numpy as np

import seqbench

env = gymnasium.make("seqbench/Retention-Color-Small-v2", stages=2, epochs=1, agent_name="linear")
weights = np.zeros((env.unwrapped.agent_spec.n_tasks, 64))


def colours_present(images):
    """[N, 64]: the logarithm of the pixel count in each cell of the colour cube."""
    cells = np.einsum("nchw,c->nhw", (images * 3.99).astype(int), [16, 4, 1])
    return np.log1p([np.bincount(image.ravel(), minlength=64) for image in cells])


observation, info = env.reset(seed=0)
done = False
while not done:
    features, tasks = colours_present(observation["images"]), observation["tasks"]
    present = features @ weights[tasks].T  # [images, tasks]; the mask says which answers count
    action = np.stack([np.zeros_like(present), present], -1).astype(np.float32)
    after, reward, terminated, truncated, info = env.step(action)
    if observation["training"]:
        error = (info["labels"] - 1 / (1 + np.exp(-present))) * observation["mask"]
        np.add.at(weights, tasks, 0.002 * error.T @ features)
    observation, done = after, terminated or truncated

print(f"average accuracy {seqbench.score(info['record'])['average_accuracy']:.3f}")
