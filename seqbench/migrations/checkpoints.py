"""Reading the checkpoints of 0.1 and 0.2, and finding the options with which they resume."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from seqbench.migrations.rules import WITHOUT_BATCH_NORM, earlier_rule, is_id_of_0_1

_DEFAULTS_OF_0_2: dict[str, dict[str, Any]] = {  # those that have changed since
    "avalanche-ewc": {"ewc_lambda": 100.0},
    "bias-reset": {"constant": 0.1},
    "ewc": {"strength": 10_000.0},
    "maml": {"episode": 200, "inner_lr": None},
    "shrink-perturb": {"shrink": 0.4, "perturb": 0.1},
    "upgd": {"decay": 0.9999, "noise": 0.1},
}
UNSUITED_OPTION = "allow_unsuited"  # 0.2 ran some pairings that are now refused without it
_UPGD_OF_0_2 = {"lr": 0.01, "weight_decay": 0.01}  # in place of the reference learner's

# In 0.1 each agent brought a network and an optimiser of its own, whatever the scenario.
_ON_MASTERY = {"sequential", "simultaneous", "per-task", "modulated", "maml", "replay", "ewc"}
_ON_RESNET = {"finetune", "bias-reset", "head-reset", "reinit", "shrink-perturb", "l2-init"}
_ON_RESNET |= {"redo", "continual-backprop"}


def upgraded_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's content in today's layout. Its `format` stays as it was stored."""
    identity = dict(content["identity"])
    if content["format"] == 1:
        identity["agent"] = {"name": identity["agent"], "settings": identity.pop("agent_options")}
    return {"carried_options": {}, "is_mixed": False} | content | {"identity": identity}


def with_columns(observations: str, columns: Any) -> dict[str, Any]:
    """Return a checkpoint's observations, which in format 1 lack the tests' columns."""
    return {"columns": columns} | json.loads(observations)


def earlier_defaults(
    scenario: str, name: str, stored: Mapping[str, Any], given: Collection[str]
) -> dict[str, Any]:
    """Return the settings that an earlier run had by default, but that are not defaults today.

    Args:
        scenario: The scenario's id.
        name: The agent's name.
        stored: The settings that the run began with.
        given: The options that the resuming command sets. They are left out, since they must match
            the stored ones anyway.
    """
    old = {
        _key(name, part, option): value
        for part in name.split("+")
        for option, value in _DEFAULTS_OF_0_2.get(part, {}).items()
    }
    if _has_own_network(scenario, name, stored) and name in _ON_RESNET:
        old |= {"degraded_lr": 1e-3, "clean_lr": 1e-3, "weight_decay": 0.0}
    elif _has_own_network(scenario, name, stored):
        old |= {"weight_decay": 0.0 if name == "simultaneous" else 1e-4, "layer": 4}
    return {
        key: value for key, value in old.items() if key not in given and stored.get(key) == value
    }


def _key(name: str, part: str, option: str) -> str:
    """Return what a part's option is called among the settings of the agent with this name."""
    return f"{part}.{option}" if "+" in name else option


def implied_options(
    scenario: str, name: str, stored: Mapping[str, Any], network: str | None
) -> dict[str, Any]:
    """Return the options that reproduce behaviour which an earlier release had built in."""
    return _implied_learner(scenario, name, stored) | _implied_methods(name, stored, network)


def _implied_methods(name: str, stored: Mapping[str, Any], network: str | None) -> dict[str, Any]:
    parts, implied = name.split("+"), {}
    if "redo" in parts and network not in WITHOUT_BATCH_NORM:  # it had one threshold for all layers
        threshold = stored[_key(name, "redo", "threshold")]
        implied[_key(name, "redo", "batch_norm_threshold")] = threshold
    if "upgd" in parts:  # it had only the SGD form, and stepped by twice the learning rate
        old = _UPGD_OF_0_2 | {key: value for key, value in stored.items() if value is not None}
        implied |= {key: 2 * old[key] for key in ("lr", "degraded_lr", "clean_lr") if key in old}
        implied |= {_key(name, "upgd", "form"): "sgd", "weight_decay": old["weight_decay"] / 2}
    return implied


def _implied_learner(scenario: str, name: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    is_paper, implied = "-Paper-" in scenario, {}
    if stored.get("network") == "mastery" and is_id_of_0_1(scenario) and not is_paper:
        implied["network"] = "mastery-small-v0"
    if not _has_own_network(scenario, name, stored):
        return implied
    own: dict[str, Any] = {}
    if name in _ON_RESNET and not scenario.startswith("Path"):
        own = {"network": "resnet-18" if is_paper else "resnet-small"}
        own |= {"lr": 1e-3, "schedule": "cosine", "restart": True}
    elif name in _ON_MASTERY and scenario.startswith("Path"):
        own = {"network": "mastery-paper" if is_paper else "mastery-small-v0"}
        own |= {"lr": 5e-4 if is_paper else 1e-3, "schedule": "constant", "restart": False}
    implied = {key: value for key, value in own.items() if stored.get(key) is None}
    if name == "l2-init":  # its penalty lacked the factor ½
        implied["strength"] = 2 * stored["strength"]
    return implied


def becomes_mixed(scenario: str, name: str, stored: Mapping[str, Any], network: str | None) -> bool:
    """Return whether an earlier run of the built-in learner would resume under a changed rule."""
    rule = "released" if _has_own_network(scenario, name, stored) else "authors"
    # upgd does not count, because the options with which it resumes reproduce its old rule.
    name = "+".join("sequential" if part == "upgd" else part for part in name.split("+"))
    return earlier_rule(rule, name, network, stored) is not None


def _has_own_network(scenario: str, name: str, stored: Mapping[str, Any]) -> bool:
    is_bare = name in _ON_MASTERY | _ON_RESNET and stored.get("network") is None
    return is_bare and is_id_of_0_1(scenario)


def replaced_agents(progress: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the facts of the agents that a control has discarded.

    Earlier releases kept none. One agent without facts stands for them, so that the record claims
    no count of examples.
    """
    return progress.get("replaced", [{}])
