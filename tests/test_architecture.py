import ast

import pytest

from tests.tiny import ROOT

SHARED = {"agent", "errors", "features", "files", "memory", "notices", "text"}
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


def imports(files):
    for file in files:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    modules = set(imports(ROOT.glob(f"seqbench/{package}/*.py")))
    own = {name.split(".")[1] for name in modules if name.startswith("seqbench.")}
    assert own <= SHARED | MAY_IMPORT[package] | {package}
    assert not any(name.startswith("seqbench_baselines") for name in modules)


def test_baselines_use_the_public_interface_only():
    used = {
        name for name in imports(ROOT.glob("baselines/**/*.py")) if name.split(".")[0] == "seqbench"
    }
    assert used == {"seqbench", "seqbench.avalanche"}


def test_the_shared_modules_import_no_package():
    for name in SHARED:
        own = {each for each in imports([ROOT / f"seqbench/{name}.py"]) if "seqbench" in each}
        assert own <= {f"seqbench.{each}" for each in SHARED}


def test_every_module_has_its_place():
    found = {path.stem for path in (ROOT / "seqbench").glob("[!_]*") if path.name != "py.typed"}
    assert found == SHARED | MAY_IMPORT.keys()
