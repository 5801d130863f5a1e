"""Whatever a mechanism keeps is restored as it was, or else the run starts again and says why."""

import collections
import copy
import dataclasses
import functools
import http
import inspect
import io
import itertools
import random
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import seqbench
from seqbench.runner.state import count_bytes, pack, unpack
from seqbench_baselines import Learner, Mechanism
from tests import tiny
from tests.baselines.small_runs import play, play_in_pieces
from tests.baselines.user_mechanisms.losses import Buffer, Example, Key, Phase

SPEC = tiny.spec(shape=(1, 2, 2), n_tasks=1)
STAGE = seqbench.Stage(1, (0,), None, False)


def learner_with(mechanism):
    def network():
        return nn.Sequential(nn.Flatten(), nn.Linear(4, 2))

    return Learner(SPEC, 0, mechanisms=[mechanism], network=network)


def reloaded(learner, mechanism):
    """Return a new learner that has loaded the state from bytes, as from a checkpoint."""
    file, new = io.BytesIO(), learner_with(mechanism)
    torch.save(pack(learner.state_dict()), file)
    file.seek(0)
    new.load_state_dict(unpack(torch.load(file, weights_only=True)))
    return new


@dataclasses.dataclass(eq=False)
class Box:
    content: object = None


class Slotted:
    __slots__ = ("content",)


def put(holder, value, key):
    if isinstance(holder, list | collections.deque):
        holder.append(value)
    elif isinstance(holder, dict):
        holder[key] = value
    elif isinstance(holder, Box | Slotted):
        holder.content = value
    if isinstance(holder, Buffer):
        holder.seen += 1


class Scribbler(Mechanism):
    """Carries out edits on a pool of objects. An edit is an action and two positions in it."""

    def setup(self, network, optimiser):
        self.pool = [network.weights()[0], [], {}, torch.arange(6.0)]

    def edit(self, action, a, b):
        pool = self.pool
        first, second = pool[a % len(pool)], pool[b % len(pool)]
        tensors = [each for each in pool if isinstance(each, torch.Tensor)]
        tensor = tensors[a % len(tensors)] if tensors else torch.zeros(2)
        makers = {
            "list": list,
            "ordered dict": collections.OrderedDict,
            "default dict": lambda: collections.defaultdict(list),
            "deque": lambda: collections.deque(maxlen=2),
            "subclass of list": Buffer,
            "box": lambda: Box(first),
            "slots": Slotted,
            "tuple": lambda: (first, second),
            "named tuple": lambda: Example(first, second, a, None),
            "set": lambda: {a, Key(b, Phase.LEARN)},
            "small values": lambda: [a / 3, str(b), bytes([a]), 1j * b, np.float32(a), range(a)],
            "tensor": lambda: torch.arange(a, a + 6, dtype=torch.float64 if b % 2 else torch.int16),
            "view": lambda: tensor.detach()[b % 2 :: a % 2 + 1],
            "transposed": lambda: tensor.detach().t(),
            "array": lambda: np.arange(a + 1.0),
            "generator": lambda: random.Random(a) if b % 2 else np.random.default_rng(a),
            "address": lambda: {id(tensor): tensor},
            "partial": lambda: functools.partial(put, first, key=b),
        }
        if action in makers:
            pool.append(makers[action]())
        elif action == "put":
            put(first, second, key=[b, str(b), Key(b, Phase.CONSOLIDATE), tensor][a % 4])
        elif action == "empty" and isinstance(first, list | dict | set | collections.deque):
            first.clear()
        elif action == "forget" and len(pool) > 1:
            del pool[a % len(pool)]
        elif action == "swap":
            pool[a % len(pool)], pool[b % len(pool)] = second, first
        elif action == "add":
            tensor.data += b + 1
        elif action == "move":
            tensor.data = tensor.data + 1
        elif action == "draw" and hasattr(first, "random"):
            first.random()


MAKERS = ["list", "ordered dict", "default dict", "deque", "subclass of list", "box", "slots"]
MAKERS += ["tuple", "named tuple", "set", "small values", "tensor", "view", "transposed", "array"]
MAKERS += ["generator", "address", "partial"]
CHANGES = ["put", "put", "view", "add", "add", "empty", "forget", "swap", "move", "draw"]
POSITIONS = st.integers(0, 30)
ACTIONS = st.sampled_from(MAKERS) | st.sampled_from(CHANGES)
EDITS = st.lists(st.tuples(ACTIONS, POSITIONS, POSITIONS), min_size=8, max_size=40)


def outline(value, seen):
    """Return a value's classes and contents, with numbers for the objects and memory it shares."""
    if isinstance(value, int | float | str | bytes | complex | range | Key | np.generic | None):
        return type(value), value
    if isinstance(value, tuple):
        return type(value), [outline(each, seen) for each in value]
    if id(value) in seen:
        return "again", seen[id(value)]
    seen[id(value)] = len(seen)
    if isinstance(value, torch.Tensor):
        memory = seen.setdefault(("memory", value.untyped_storage().data_ptr()), len(seen))
        place = (memory, value.storage_offset(), value.stride()) if value.numel() else None
        parts = value.dtype, value.tolist(), place, value.requires_grad
    elif isinstance(value, dict):
        keys = ["address" if type(k) is int and k == id(v) else k for k, v in value.items()]
        parts = outline((*keys, *value.values()), seen), getattr(value, "default_factory", None)
    elif isinstance(value, list | collections.deque):
        extras = getattr(value, "seen", None), getattr(value, "maxlen", None)
        parts = outline(tuple(value), seen), extras
    elif isinstance(value, functools.partial):
        parts = value.func, outline(value.args, seen), value.keywords
    elif isinstance(value, Box | Slotted):
        parts = outline(getattr(value, "content", "nothing"), seen)
    elif isinstance(value, random.Random | np.random.Generator):
        parts = copy.deepcopy(value).random()
    else:
        parts = value if isinstance(value, set) else value.tolist()
    return type(value), parts


@given(in_setup=EDITS, before=EDITS, after=EDITS)
def test_any_nested_state_is_restored_with_its_aliases(in_setup, before, after):
    class Prepared(Scribbler):
        def setup(self, network, optimiser):
            super().setup(network, optimiser)
            for each in in_setup:
                self.edit(*each)

    def state(learner):
        return outline((learner.mechanisms[0].pool, *learner.network.parameters()), {})

    saved = learner_with(Prepared)
    for each in before:
        saved.mechanisms[0].edit(*each)
    restored = reloaded(saved, Prepared)
    assert state(restored) == state(saved)
    for learner, each in itertools.product([saved, restored], after):
        learner.mechanisms[0].edit(*each)
    assert state(restored) == state(saved)


def test_a_view_that_is_found_before_its_tensor_stays_a_view():
    class Window(Mechanism):
        def setup(self, network, optimiser):
            self.window, self.box = None, Box(Box(torch.zeros(4)))

    learner = learner_with(Window)
    [own] = learner.mechanisms
    own.window = own.box.content.content[1:3].fill_(2)
    [own] = reloaded(learner, Window).mechanisms
    own.window += 1
    assert own.box.content.content.tolist() == [0, 3, 3, 0]


def test_state_that_only_a_bound_method_or_a_decorated_closure_holds_is_restored():
    class Hidden(Mechanism):
        def setup(self, network, optimiser):
            calls = []
            self.draw = random.Random(5).random
            self.call = torch.no_grad()(lambda: calls.append(1) or len(calls))

    learner, expected = learner_with(Hidden), random.Random(5)
    assert (learner.mechanisms[0].draw(), learner.mechanisms[0].call()) == (expected.random(), 1)
    [own] = reloaded(learner, Hidden).mechanisms
    assert (own.draw(), own.call()) == (expected.random(), 2)


def test_a_view_of_a_weight_that_was_taken_without_gradients_follows_the_weight():
    class Row(Mechanism):
        def begin_stage(self, network, optimiser, stage):
            self.row = network.weights()[0][1]

    learner = learner_with(Row)
    learner.begin_stage(STAGE)
    with torch.no_grad():
        learner.network.weights()[0].fill_(3)
    learner = reloaded(learner, Row)
    with torch.no_grad():
        learner.network.weights()[0].add_(1)
        assert learner.mechanisms[0].row.tolist() == [4] * 4


def test_a_librarys_constants_from_setup_are_no_obstacle():
    constants = [http.HTTPStatus.OK, inspect.getfullargspec(put), sys.exit, range(3), np.dtype(int)]

    class Holds(Mechanism):
        def setup(self, network, optimiser):
            self.held = [*constants]

    learner = learner_with(Holds)
    learner.mechanisms[0].held.reverse()
    assert reloaded(learner, Holds).mechanisms[0].held == constants[::-1]


def test_an_array_that_is_made_in_init_counts_as_memory():
    class Large(Mechanism):
        def __init__(self):
            self.table = np.zeros(100_000)

    assert 800_000 < count_bytes(learner_with(Large).state_dict()) < 810_000


def test_a_copy_of_a_learner_trains_by_itself():
    class CountsSteps(Mechanism):
        def before_step(self, network):
            self.last = self.steps
            weight = network.weights()[0]
            weight.grad = weight.grad.T.contiguous().T

    learner, batch = learner_with(CountsSteps), tiny.batch(SPEC)
    learner.learn(batch)
    twin = copy.deepcopy(learner)
    twin.learn(batch)
    assert (learner.steps, twin.steps, twin.mechanisms[0].last) == (1, 2, 1)
    learner.learn(batch)
    twin = reloaded(twin, CountsSteps)
    torch.testing.assert_close(twin.network.weights(), learner.network.weights(), rtol=0, atol=0)


def overlapping_arrays(network):
    whole = np.zeros(4)
    return whole, whole[1:]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda network: lambda: 0, "Keeper.kept holds a function that was made after setup"),
        (lambda network: network.weights()[0].register_hook(lambda grad: grad), "a function that"),
        (lambda network: network.weights()[0].clone(), "Keeper.kept holds a tensor with its graph"),
        (lambda network: itertools.count(), "Keeper.kept is a count, whose state cannot be saved"),
        (lambda network: np.ma.masked_less([1, 2], 2), "is a MaskedArray"),
        (overlapping_arrays, "Keeper.kept has shared memory with Keeper.kept"),
    ],
)
def test_what_cannot_be_restored_is_named(make, reason):
    class Keeper(Mechanism):
        pass

    learner = learner_with(Keeper)
    learner.mechanisms[0].kept = make(learner.network)
    with pytest.raises(seqbench.CannotResume, match=reason):
        reloaded(learner, Keeper)


class LateClosure(Mechanism):
    def begin_stage(self, network, optimiser, stage):
        network.head.weight.register_hook(lambda grad: grad * (stage.number - 2))


def test_a_closure_made_after_setup_starts_the_run_again_and_says_why(tmp_path, caplog):
    whole = play("mlp", [LateClosure])
    pieces = play_in_pieces("mlp", [LateClosure], tmp_path, [("stage", 2)])
    assert pieces.batches > whole.batches
    assert pieces.record.observations == whole.record.observations
    assert "Starting again" in caplog.text
    assert "a hook of network.head.weight holds a function that was made after" in caplog.text
