import warnings
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env

import seqbench
from seqbench import InputError
from tests.tiny import FAMILIES, MASTERY, PATH, RELEASED_IDS, RETENTION, Means, shrunk, spy, tiny

RENDERED = [name for name in seqbench.scenario_ids() if name.split("-")[-3] in
            ("Color", "Shape", "Texture", "Mixed", "All", "Textures", "Shapes")]  # fmt: skip


def make(scenario_id, **options):
    return gymnasium.make(f"seqbench/{scenario_id}", **shrunk(scenario_id, **options))


def play(env, seed):
    """`Means` through the environment: each step's observation, reward and info, and the end."""
    agent, steps = Means(env.unwrapped.agent_spec, seed), []
    observation, _ = env.reset(seed=seed)
    while True:
        action = agent.predict(observation["images"], observation["tasks"])
        after, reward, *ends, info = env.step(action)
        steps.append((observation, action, reward, info))
        if observation["training"]:
            rows, columns = np.nonzero(observation["mask"])
            images, tasks = observation["images"][rows], observation["tasks"][columns]
            agent.learn(
                SimpleNamespace(images=images, tasks=tasks, labels=info["labels"][rows, columns])
            )
        if any(ends):
            return steps, ends
        observation = after


def test_gymnasium_knows_the_same_ids():
    known = [name for name in gymnasium.registry if name.startswith("seqbench/")]
    assert {f"seqbench/{name}" for name in seqbench.scenario_ids()} <= set(known)
    assert len(set(RENDERED) & set(RELEASED_IDS)) == 36


@pytest.mark.parametrize("scenario_id", RENDERED)
def test_check_env_has_nothing_to_say(scenario_id):
    views = ["batch", "trial"] if scenario_id.startswith(("Retention", "Path")) else ["batch"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*is out of date")  # of an id with a later version
        for view in views:
            check_env(make(scenario_id, view=view).unwrapped)


@pytest.mark.parametrize("scenario_id", [*FAMILIES, "Path-Shift-Textures-Small-v0"])
def test_the_same_learner_gives_the_same_observations_as_in_the_harness(scenario_id):
    env = make(scenario_id)
    steps, ends = play(env, seed=5)
    record, agent = spy(tiny(scenario_id), seed=5)
    assert ends == [True, False]
    assert steps[-1][-1]["record"].observations == record.observations
    assert all(observation in env.observation_space for observation, *_ in steps)

    training = [step for step in steps if step[0]["training"]]
    batches = [
        (s, batch) for s, own in zip(agent.stages, agent.batches, strict=True) for batch in own
    ]
    for (seen, action, reward, info), (stage, batch) in zip(training, batches, strict=True):
        assert (seen["stage"], seen["last_stage"]) == (stage.number, stage.is_last)
        assert seen["stage_trials"] == (stage.n_trials or -1)
        assert set(info["ids"]) - {-1} == set(batch.ids.tolist())
        assert reward == np.mean(action[seen["mask"] == 1].argmax(1) == batch.labels.numpy())
    for seen, _, reward, info in steps:
        assert seen["training"] or (reward == 0 and (info["labels"] == -1).all())


def test_a_censored_run_is_truncated():
    steps, ends = play(make(MASTERY, criterion=0.99), seed=0)
    assert (ends, steps[-1][-1]["record"].status) == ([False, True], "censored")


def test_a_reset_without_a_seed_draws_one_and_records_it():
    env = make(MASTERY, stages=1)
    env.reset(seed=1)
    drawn = play(env, None)[0][-1][-1]["record"]
    assert drawn.seed >= 1000
    assert drawn.observations == seqbench.run(tiny(stages=1), Means, drawn.seed).observations
    assert env.reset()[1]["seed"] != drawn.seed


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("autoreset", ["NextStep", "SameStep"])
def test_vector_environments_keep_each_record_through_autoreset(mode, autoreset):
    envs = gymnasium.make_vec(
        f"seqbench/{MASTERY}", 2, mode, {"autoreset_mode": autoreset}, **shrunk(MASTERY, stages=1)
    )
    envs.reset(seed=7)
    records = []
    for _ in range(20):
        *_, info = envs.step(np.zeros(envs.action_space.shape, "f4"))
        records += list(info.get("final_info", info).get("record", []))
    envs.close()
    assert [record.seed for record in records[:2]] == [7, 8]
    assert len({record.seed for record in records}) == 4


def test_stock_wrappers_and_the_module_spelling():
    env = gymnasium.make(f"seqbench:seqbench/{PATH}", render_mode="rgb_array", **shrunk(PATH))
    env = wrappers.ClipAction(wrappers.FlattenObservation(wrappers.RecordEpisodeStatistics(env)))
    env.reset(seed=0)
    assert env.render().shape == (160, 160, 3)
    assert env.render().std() > 5
    info = {}
    while "record" not in info:
        *_, info = env.step(np.zeros(env.action_space.shape, "f4"))
    assert info["episode"]["r"] == pytest.approx(24 * 0.1)  # 24 batches, and a tenth are class 0
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros(env.action_space.shape, "f4"))


@pytest.mark.parametrize("view", ["batch", "trial"])
def test_options_of_reset_are_not_silently_dropped(view):
    with pytest.raises(InputError, match=r"gymnasium\.make"):
        make(RETENTION, view=view).reset(options={"stages": 2})


def test_a_bad_action_is_refused_and_the_run_goes_on():
    env = make(MASTERY).unwrapped
    observation, _ = env.reset(seed=0)
    for bad in (np.zeros(3), np.full(env.action_space.shape, np.nan)):
        with pytest.raises(InputError, match="predictions"):
            env.step(bad)
    observation, *_ = env.step(np.zeros(env.action_space.shape))
    assert observation["mask"].sum() == 20 * 10  # the rest of the test split
    env.step(np.where(observation["mask"][..., None], np.zeros(2), np.nan))  # padding is ignored


@pytest.mark.parametrize("options", [{"probe": True}, {"meta_test": True}, {"view": "trial"}])
def test_what_the_door_cannot_serve_is_refused_at_the_start(options):
    with pytest.raises(InputError, match="Use "):
        make(MASTERY, **options)


def test_the_trial_view_plays_the_training_trials():
    env, (_, agent) = make(RETENTION, view="trial"), spy(tiny(RETENTION), seed=2)
    observation, ended = env.reset(seed=2)[0], False
    for batch in (batch for stage in agent.batches for batch in stage):
        for image, task, label in zip(batch.images, batch.tasks, batch.labels, strict=True):
            assert not ended
            assert np.allclose(observation["image"] / 255, image)
            assert observation["task"] == task
            observation, reward, ended, _, _ = env.step(1)
            assert reward == label
    assert ended


@pytest.mark.system
def test_stable_baselines_learns_a_colour_task():
    from stable_baselines3 import PPO

    sizes = {"train_size": 7000, "epoch_size": 7000, "width": 48, "height": 36}
    env = make(RETENTION, view="trial", stages=1, epochs=1, **sizes)
    options = {"n_steps": 256, "batch_size": 32, "n_epochs": 4, "gamma": 0, "ent_coef": 0.02}
    model = PPO("MultiInputPolicy", env, seed=1000, **options).learn(6144)
    # The episode goes on with the same task, and with images that have not been shown yet.
    observation, rewards = model._last_obs, []
    for _ in range(500):
        observation, reward, *_ = model.env.step(model.predict(observation, deterministic=True)[0])
        rewards.append(reward)
    assert np.mean(rewards) > 0.7  # always saying "absent" gives 0.55
