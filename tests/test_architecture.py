import ast
import graphlib
import re

import pytest

import seqbench
import seqbench_baselines
from seqbench.catalogue import registrations
from seqbench_baselines import ranges
from tests.tiny import ROOT

SHARED = {"agent", "errors", "files", "memory", "notices", "options", "text", "catalogue"}
SHARED |= {"family", "family_boards", "family_views"}
LAYERS = {  # each may import those that it names, and all that they may
    "usercode": set(),
    "data": set(),
    "migrations": {"data"},
    "records": {"migrations"},
    "metrics": {"records"},
    "reports": {"metrics"},
    "engine": {"records"},
    "registry": {"engine"},
    "families": {"registry", "reports", "usercode"},
    "runner": {"families"},
    "adapters": {"runner"},
    "avalanche": {"adapters"},
    "studies": {"runner"},
    "leaderboard": {"studies"},
    "core_suite": {"leaderboard"},
    "cli": {"core_suite"},
}
NAMED_IDS = ("families.FIRST_ID", "families.SUITE")
MAY_NAME_A_FAMILY = {"avalanche/plugins.py", "avalanche/__init__.py"}  # for a public name


def below(package):
    return {package}.union(*map(below, LAYERS.get(package, ())))


def imports(source):
    """Each module or name that is imported when the code runs, in full."""
    tree = ast.parse(source)
    blocks = (node for node in ast.walk(tree) if isinstance(node, ast.If))
    typing = [each for each in blocks if ast.unparse(each.test) == "TYPE_CHECKING"]
    skipped = {id(node) for block in typing for node in ast.walk(block)}
    for node in (each for each in ast.walk(tree) if id(each) not in skipped):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def misplaced(source, package):
    """`from seqbench import x` counts as x, so the top module is no way round the order."""
    for name in imports(source):
        top, _, rest = name.partition(".")
        allowed = SHARED | below(package) | ({""} if package == "cli" else set())
        is_inside_a_family = rest.startswith("families.") and rest not in NAMED_IDS
        if top in ("seqbench_baselines", "") or (
            top == "seqbench"
            and (
                rest.partition(".")[0] not in allowed
                or (is_inside_a_family and package != "families")
            )
        ):
            yield name


def families_named(source):
    """In names and in strings. A docstring or a comment may give an example."""
    names = {each.family.name for each in registrations().values() if not each.package}
    words = "|".join(names - {"path", "stream"})  # common words, which count as whole strings only
    prefixes = {
        name.partition("-")[0] for name, each in registrations().items() if not each.package
    }
    pattern = re.compile(rf"(?i:{words})|^(path|stream)$|\b({'|'.join(prefixes)})-")
    tree = ast.parse(source)
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and id(node) not in prose and pattern.search(node.value):
            yield node.value
        for name in (getattr(node, field, None) for field in ("id", "attr", "name", "module")):
            if isinstance(name, str) and re.search(words, name, re.I):
                yield name


def sources(package):
    files = [*ROOT.glob(f"seqbench/{package}.py"), *ROOT.glob(f"seqbench/{package}/**/*.py")]
    return {file.relative_to(ROOT / "seqbench").as_posix(): file.read_text() for file in files}


@pytest.mark.parametrize("package", sorted(LAYERS.keys() | SHARED))
def test_imports_point_one_way(package):
    assert not {
        name: [*found]
        for name, text in sources(package).items()
        if (found := [*misplaced(text, package)])
    }


@pytest.mark.parametrize(
    "package", sorted((LAYERS.keys() | SHARED | {"__init__"}) - {"families", "migrations"})
)
def test_no_family_is_named_outside_its_folder(package):
    texts = {name: text for name, text in sources(package).items() if name not in MAY_NAME_A_FAMILY}
    assert not {name: found for name, text in texts.items() if (found := [*families_named(text)])}


def test_our_families_do_not_import_each_other():
    for name, text in sources("families").items():
        folders = {
            each.split(".")[2] for each in imports(text) if each.startswith("seqbench.families.")
        }
        assert folders <= {name.split("/")[1]} or name == "families/__init__.py"


@pytest.mark.parametrize(
    "line",
    [
        "from seqbench import run",
        "from seqbench import runner",
        "import seqbench",
        "from seqbench.engine.plan import Plan",
        "def late():\n    from seqbench_baselines import Learner",
        "from ..runner import harness",
    ],
)
def test_a_wrong_import_is_seen(line):
    assert [*misplaced(line, "records")]


@pytest.mark.parametrize(
    "line",
    [
        'if record.family == "path": pass',
        'x = {"retention": 1}',
        'make("Path-Blur-Textures-Small-v0")',
        "def mastery_scores(): pass",
        "isinstance(rules, options.MasteryOptions)",
    ],
)
def test_a_named_family_is_seen(line):
    assert [*families_named(line)]


def test_baselines_and_examples_use_public_names_only():
    public = {"seqbench", "seqbench.avalanche"} | {f"seqbench.{name}" for name in seqbench.__all__}
    public.add("seqbench.migrations.learner_states.restore_earlier_learner")
    for file in (*ROOT.glob("baselines/**/*.py"), *ROOT.glob("examples/**/*.py")):
        for name in imports(text := file.read_text()):
            if name.partition(".")[0] == "seqbench":
                assert name in public or (
                    name.count(".") == 2 and name.startswith("seqbench.avalanche.")
                )
        assert {*re.findall(r"(?<![\w/.])seqbench\.(\w+)", text)} <= {
            *seqbench.__all__,
            "avalanche",
            "migrations",
            "scenarios",
        }


@pytest.mark.parametrize(
    "file", ["presets.py", *sorted(ROOT.glob("baselines/mechanisms/[!_]*.py"))]
)
def test_a_built_in_method_uses_only_what_a_users_method_can(file):
    text = (ROOT / "baselines" / file).read_text("utf-8")
    public = {f"seqbench_baselines.{name}" for name in seqbench_baselines.__all__}
    public |= {f"seqbench_baselines.ranges.{name}" for name in ranges.__all__}
    assert {name for name in imports(text) if name.startswith("seqbench_baselines")} <= public
    nodes = [*ast.walk(ast.parse(text))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    assert not {node.attr for node in attributes if re.match("_[a-z]", node.attr)} - own


def circle(texts):
    """Return modules that import each other in a circle, given each module's source by name."""
    graph = {}
    for module, text in texts.items():
        named = (name if name in texts else name.rpartition(".")[0] for name in imports(text))
        graph[module] = {name for name in named if name in texts and name != module}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other_in_a_circle():
    texts = {}
    for folder, package in (("seqbench", "seqbench"), ("baselines", "seqbench_baselines")):
        for file in (ROOT / folder).rglob("*.py"):
            parts = (package, *file.relative_to(ROOT / folder).with_suffix("").parts)
            texts[".".join(parts).removesuffix(".__init__")] = file.read_text("utf-8")
    assert circle(texts) is None
    assert circle({"a": "from b import x", "b": "def late():\n    import a"})


def test_every_module_has_its_place():
    found = {path.stem for path in (ROOT / "seqbench").glob("[!_]*") if path.name != "py.typed"}
    assert found == SHARED | LAYERS.keys()
