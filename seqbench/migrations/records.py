"""Reading records of formats 1 and 2. All that is added follows from the record's content."""

import copy
from contextlib import suppress
from typing import Any

from seqbench.data.scenes.features import FEATURES, SCENE_CLASSES

_RESNET_AGENTS = {"finetune", "bias-reset", "reinit", "head-reset", "shrink-perturb", "l2-init"}
_RESNET_AGENTS |= {"redo", "continual-backprop"}
_MASTERY_AGENTS = {"sequential", "modulated", "maml", "replay", "ewc", "per-task"}
_MASTERY_AGENTS |= {f"avalanche-{name}" for name in ("naive", "replay", "ewc", "lwf")}
_MASTERY_AGENTS |= {"simultaneous"}  # the agent of that name
_ADDED = {"data": ("tasks",), "observations": ("columns",), "agent": ("network", "rule")}


def upgraded(content: Any) -> Any:
    """Return a record's JSON in today's format. Malformed content is left for validation."""
    try:
        stored = content.get("format", 3 if "tasks" in content["data"] else 1)
    except (AttributeError, LookupError, TypeError):
        return content
    if stored != 1:  # format 3 only adds optional fields and values to format 2
        return content | {"format": 3} if stored == 2 else content
    parts = {part: copy.copy(content[part]) for part in _ADDED if part in content}
    content = content | parts | {"format": 3}
    with suppress(AttributeError, LookupError, TypeError):
        for part, added in _implied(content).items():
            content[part] |= added
    return content


def as_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Remove the fields that upgrading adds, so that a record's digest survives the upgrade."""
    content = dict(content)
    for part, implied in _implied(content).items():
        content[part] = {
            key: value
            for key, value in content[part].items()
            if key not in implied or implied[key] != value
        }
    return content


def _implied(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    # Format 1 had scenes with a column for each task, and else one task with one for each stage.
    seen = content["observations"]
    is_scenes = content["data"]["classes"] == list(SCENE_CLASSES) and len(seen["order"]) > 1
    columns = [{"task": task} for task in seen["order"]]
    if not is_scenes:
        columns = [{"task": 0, "stage": k + 1} for k in range(len(seen["stages"]))]
    agent, is_paper = content["agent"]["name"], "-Paper-" in content["scenario"]
    network = None
    if agent in _RESNET_AGENTS:
        network = "resnet-18" if is_paper else "resnet-small"
    if agent in _MASTERY_AGENTS:
        network = "mastery-paper" if is_paper else "mastery-small-v0"
    return {
        "data": {"tasks": list(FEATURES) if is_scenes else ["class"]},
        "observations": {"columns": columns},
        "agent": {"network": network, "rule": "released"} if network else {},
    }
