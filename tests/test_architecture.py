import ast

import pytest

import seqbench
import seqbench.avalanche
import seqbench_baselines
from tests.tiny import ROOT

SHARED = {"agent", "errors", "features", "files", "memory", "text"}
MAY_IMPORT = {
    "data": set(),
    "records": set(),
    "metrics": {"records"},
    "reports": {"records", "metrics"},
    "scenarios": {"data", "records"},
    "doors": {"data", "records", "scenarios"},
    "avalanche": {"records", "scenarios", "doors"},
    "studies": {"records", "scenarios", "doors"},
    "leaderboard": {"data", "records", "metrics", "reports", "scenarios", "doors", "studies"},
    "cli": {
        "data",
        "records",
        "metrics",
        "reports",
        "scenarios",
        "doors",
        "studies",
        "leaderboard",
    },
}


def imports(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    modules = set(imports(ROOT / "seqbench" / package))
    own = {name.split(".")[1] for name in modules if name.startswith("seqbench.")}
    assert own <= SHARED | MAY_IMPORT[package] | {package}
    assert not any(name.startswith("seqbench_baselines") for name in modules)


def test_baselines_use_the_public_interface_only():
    used = {name for name in imports(ROOT / "baselines") if name.split(".")[0] == "seqbench"}
    assert used == {"seqbench", "seqbench.avalanche"}


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (seqbench, "Batch InputError Record Scenario Shown Spec Stage allocate "
                   "assert_no_regression check compare frame load make metrics run scenario_ids "
                   "score stage_dataset wrap"),
        (seqbench.metrics, "average_accuracy backward_transfer forgetting forgetting_rate "
                           "forward_transfer learning_accuracy log_log_slope "
                           "mean_interval paired_interval"),
        (seqbench.avalanche, "KeepProportions MasteryCriterion StrategyAgent TaskConditioned "
                             "benchmark"),
        (seqbench_baselines, "ReferenceNetwork ResNet"),
    ],
)  # fmt: skip
def test_the_public_names(module, names):
    assert module.__all__ == names.split()
    assert all(hasattr(module, name) for name in module.__all__)
