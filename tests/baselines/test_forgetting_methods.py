"""derpp, er-ace, a-gem, si and augment at their defaults, against their rules on plain tensors."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from seqbench import InputError
from tests.baselines.formulas import (
    HEADS,
    LR,
    RESNET,
    SGD,
    assert_weights,
    counted,
    descended,
    entropy,
    flat,
    gradient,
    logits,
    plain_sgd,
    stage,
    trials,
    weights,
)
from tests.tiny import learner


def test_derpp():
    agent, old, new = plain_sgd("derpp"), trials(), trials(1, tasks=(1,))
    stored = logits(weights(agent), old).detach()
    agent.learn(old)
    theta = weights(agent)
    error = (logits(theta, old) - stored).square().mean()
    loss = entropy(theta, new) + 0.1 * error + 0.5 * entropy(theta, old)
    agent.learn(new)
    assert_weights(agent, descended(theta, gradient(loss, theta)))
    assert counted(agent)["trials replayed"] == 24
    kept = agent.mechanisms[0].memory.stored["logits"][:12]
    torch.testing.assert_close(kept, stored.float())  # replaying them does not refresh them


def passes_of(agent):
    """Return a list that gets the images of each pass, as the network's first layer sees them."""
    seen = []
    first = next(each for each in agent.network.modules() if hasattr(each, "in_channels"))
    first.register_forward_pre_hook(lambda _, given: seen.append(given[0] * 0.2 + 0.5))
    return seen


def test_replay_in_its_own_batch_adds_the_two_mean_losses():
    agent, old, new = plain_sgd("replay", own_batch=True), trials(), trials(1, tasks=(1,))
    agent.learn(old)
    theta, seen = weights(agent), []
    agent.network.register_forward_pre_hook(lambda _, given: seen.append(len(given[0])))
    agent.learn(new)
    loss = entropy(theta, new) + entropy(theta, old)
    assert_weights(agent, descended(theta, gradient(loss, theta)))
    assert seen == [12, 12]


def test_derpp_draws_its_two_batches_separately():
    agent = learner("derpp", HEADS)
    agent.learn(trials(n=100, facts=HEADS))
    seen = passes_of(agent)
    agent.learn(trials(1, n=5, facts=HEADS))
    _, first, second = seen
    assert len(first) == len(second) == 5
    assert first.sum() != pytest.approx(second.sum())


@pytest.mark.parametrize("name", ["sam+derpp", "derpp+sam"])
def test_derpp_stores_a_trial_once_with_its_unperturbed_logits(name):
    agent, given = plain_sgd(name), trials()
    expected = logits(weights(agent), given).detach().float()
    agent.learn(given)
    [memory] = [each.memory for each in agent.mechanisms if hasattr(each, "memory")]
    torch.testing.assert_close(memory.stored["logits"], expected)


@pytest.mark.parametrize(
    ("old_class", "new_task", "kept"), [(2, 0, [0, 1]), (1, 0, [0, 2]), (2, 1, [0, 1, 2])]
)
def test_er_ace_masks_the_absent_classes_that_the_task_has_had(old_class, new_task, kept):
    agent = plain_sgd("er-ace")
    old, new = trials(labels=[old_class] * 12), trials(1, tasks=(new_task,), labels=[0] * 12)
    theta = weights(agent)
    agent.learn(old)
    assert_weights(agent, descended(theta, gradient(entropy(theta, old), theta)))
    theta = weights(agent)
    loss = -logits(theta, new)[:, kept].log_softmax(1)[:, 0].mean() + entropy(theta, old)
    agent.learn(new)
    assert_weights(agent, descended(theta, gradient(loss, theta)))
    assert counted(agent)["trials replayed"] == 12
    assert counted(agent)["logits masked"] == 12 * (3 - len(kept))


@pytest.mark.parametrize(("new_class", "is_opposed"), [(0, False), (1, True)])
def test_a_gem(new_class, is_opposed):
    agent, old, new = (
        plain_sgd("a-gem"),
        trials(labels=[0] * 12),
        trials(1, 12, (0,), [new_class] * 12),
    )
    agent.learn(old)
    theta = weights(agent)
    g, r = (flat(gradient(entropy(theta, each), theta)) for each in (new, old))
    assert (g @ r < 0) == is_opposed
    agent.learn(new)
    assert_weights(agent, [flat(theta) - LR * (g - is_opposed * (g @ r) / (r @ r) * r)])
    assert counted(agent) == {"trials replayed": 12, "gradients projected": is_opposed}


def test_si():
    """Weight decay makes some steps go uphill, so that the clamp at zero has work to do."""
    agent = learner("si", SGD, weight_decay=0.05)
    theta = weights(agent)
    sizes, shapes = [w.numel() for w in theta], [w.shape for w in theta]
    now = anchor = flat(theta)
    importance, velocity, penalties, clamped = 0 * now, 0, 0, 0
    for number in range(3):
        path = 0
        for step in range(4):
            given = trials(4 * number + step)
            now = now.detach().requires_grad_()
            theta = [part.view(shape) for part, shape in zip(now.split(sizes), shapes, strict=True)]
            penalty = 0.1 * (importance * (now - anchor).square()).sum()
            [g], [pull] = gradient(entropy(theta, given), now), gradient(penalty, now)
            velocity = 0.9 * velocity + g + pull + 0.05 * now.detach()
            now, path = now.detach() - LR * velocity, path + g * LR * velocity
            penalties += penalty.item()
            agent.learn(given)
        importance = importance + path / ((now - anchor).square() + 0.1)
        clamped += (importance < 0).sum()
        importance, anchor = importance.clamp(min=0), now
        agent.end_stage(stage(number + 1), None)
    assert clamped > 100
    assert_weights(agent, [now], atol=1e-6)
    assert counted(agent) == {"summed penalty": pytest.approx(penalties, rel=1e-4)}


def test_er_ace_with_a_cosine_classifier():
    agent, given = learner("er-ace", RESNET, cosine_scale=10), trials(facts=RESNET)
    agent.learn(given)
    logits = agent.predict(given.images, given.tasks[:1])[:, 0]
    features, weight = agent.network.eval().features(given.images), agent.network.head.weight
    cosines = F.cosine_similarity(features[:, None], weight[None, : RESNET.n_classes], dim=2)
    torch.testing.assert_close(logits, 10 * cosines)
    with pytest.raises(InputError, match="one linear last layer"):
        learner("er-ace", HEADS, cosine_scale=10)


def test_si_does_not_tie_a_new_head_to_the_last_one():
    held, free = learner("si", HEADS), learner("sequential", HEADS)
    for agent in (held, free):
        agent.begin_stage(stage(1))
        for seed in range(5):
            agent.learn(trials(seed, facts=HEADS))
        agent.end_stage(stage(1), None)
        agent.begin_stage(stage(2))
        agent.learn(trials(tasks=(1,), facts=HEADS))
    assert torch.equal(flat(weights(held)), flat(weights(free)))


def test_si_is_refused_without_boundaries():
    with pytest.raises(InputError, match="never says when"):
        learner("si", replace(SGD, announced=False))


def crop_of(result, image):
    """Return the place and the mirroring of the one crop of `image` that gives `result`."""
    padded, (_, height, width) = F.pad(image, [4] * 4), image.shape
    crops = padded.unfold(1, height, 1).unfold(2, width, 1).movedim(0, 2)
    both = torch.stack([crops, crops.flip(-1)], 2)
    [found] = ((both - result).abs().amax((3, 4, 5)) < 1e-5).nonzero().tolist()
    return tuple(found)


def test_augment_crops_and_mirrors_each_image_in_training_only():
    agent, given = learner("augment", RESNET), trials(n=150, facts=RESNET)
    seen = passes_of(agent)
    agent.learn(given)
    agent.learn(given)
    agent.predict(given.images, given.tasks[:1])
    first, second = ([*map(crop_of, images, given.images)] for images in seen[:2])
    tops, lefts, mirrored = zip(*first, strict=True)
    assert set(tops) == set(lefts) == set(range(9))
    assert tops != lefts and first != second
    assert 55 < sum(mirrored) < 95
    torch.testing.assert_close(seen[2], given.images)
    assert counted(agent) == {"steps augmented": 2}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("method", ["replay", "derpp", "er-ace", "a-gem"])
def test_replayed_images_are_augmented_and_stored_unchanged(method, order):
    agent = learner("+".join(["augment", method][::order]), RESNET)
    old, new = trials(n=1, facts=RESNET), trials(1, n=1, facts=RESNET)
    agent.learn(old)
    seen = passes_of(agent)
    agent.learn(new)
    assert crop_of(seen[-1][-1], old.images[0]) != (4, 4, 0)
    stored = agent.mechanisms[::order][1].memory.stored["images"]
    assert torch.equal(stored / 255, torch.cat([old.images, new.images]))


def test_both_passes_of_sam_see_the_same_augmented_images():
    agent = learner("sam+augment", RESNET)
    seen = passes_of(agent)
    agent.learn(trials(facts=RESNET))
    assert torch.equal(*seen)


def test_augment_is_refused_where_it_would_destroy_the_task():
    with pytest.raises(InputError, match="mlp has no convolution"):
        learner("augment", SGD)
    with pytest.raises(InputError, match="could miss the whole image"):
        learner("augment", HEADS, padding=8)
