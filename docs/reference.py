"""Writes reference.md from the docstrings of the public names.

python docs/reference.py
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_suffix(".md")
SURFACE = Path(__file__).parents[1] / "tests/surface.txt"  # which says what members are public
MODULES = ("seqbench", "seqbench.metrics", "seqbench.avalanche")
MODULES += ("seqbench_baselines", "seqbench_baselines.mechanisms")
NOT_CALLED = (
    "InputError",
    "Record",
    "Scenario",
    "Shown",
    "Mechanism",
    "Network",
    "CannotResume",
    "Unsuited",
)
HEAD = """# Reference

The public names, from their docstrings. `seqbench --help` describes the commands, and
`seqbench list ID` the options of an id. To change this page, edit a docstring and run
`python docs/reference.py`.
"""


def prose(text: str) -> str:
    """One line of Markdown, in which shapes and formulas stay as they are written."""
    parts = " ".join(text.split()).split("`")
    for n in range(0, len(parts), 2):
        plain = re.sub(r"[*<]|(?<=\])[\[(]", r"\\\g<0>", parts[n])
        parts[n] = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", plain)
    return "`".join(parts)


def paragraphs(doc: str) -> Iterator[str]:
    for block in filter(
        None, inspect.cleandoc("\n" + doc if doc[:5] == "Args:" else doc).split("\n\n")
    ):
        heading, _, rest = block.partition("\n")
        if heading == "Args:":
            rest = textwrap.dedent(rest)
            entries = (entry.partition(":") for entry in re.split(r"\n(?=\S)", rest))
            yield "\n".join(f"- `{name}`: {prose(text)}" for name, _, text in entries)
        elif block.startswith("    "):
            yield f"```python\n{textwrap.dedent(block)}\n```"
        else:
            yield prose(block)


class _Named(str):
    __repr__ = str.__str__


def signature(thing: Any) -> str:
    def bare(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if default is not parameter.empty and hasattr(default, "__name__"):
            default = _Named(default.__name__)
        elif len(repr(default)) > 40 and default is not parameter.empty:
            default = _Named("...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(thing).parameters.values()
    return str(inspect.Signature([bare(each) for each in parameters if each.name != "self"]))


@cache
def _source(module: str) -> tuple[list[str], ast.Module]:
    text = inspect.getsource(import_module(module))
    return text.splitlines(), ast.parse(text)


def attributes(kind: type) -> Iterator[tuple[str, str | None, str]]:
    """Each annotated name with its default, and the docstring or comment that follows it."""
    lines, tree = _source(kind.__module__)
    [own] = (n for n in tree.body if isinstance(n, ast.ClassDef) and n.name == kind.__name__)
    for node, after in pairwise([*own.body, None]):
        if isinstance(node, ast.AnnAssign):
            is_doc = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            doc = after.value.value if is_doc else lines[node.end_lineno - 1].partition("  # ")[2]
            yield ast.unparse(node.target), node.value and ast.unparse(node.value), doc


def members(kind: type, with_defaults: bool) -> Iterator[str]:
    listed = re.findall(rf"^{kind.__name__}\.([a-z]\w*)", SURFACE.read_text("utf-8"), re.M)
    for name, default, doc in attributes(kind):
        is_explained = f"{name}: " in (kind.__doc__ or "") and not with_defaults
        if (name in listed and not is_explained) or (not listed and (doc or with_defaults)):
            shown = f"{name}={default}" if with_defaults and default else name
            yield f"- `{shown}`: {prose(doc)}" if doc else f"- `{shown}`"
    for name in listed:
        member = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(member) or hasattr(member, "__get__"):
            shown = name + (signature(member) if inspect.isfunction(member) else "")
            yield f"- `{shown}`: {prose(member.__doc__)}" if member.__doc__ else f"- `{shown}`"


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    bases = {base.__name__ for base in getattr(thing, "__mro__", ())}
    has_options = bool(bases & {"Options", "Mechanism"}) and name != "Mechanism"
    if not (has_options or name in NOT_CALLED or inspect.isabstract(thing)):
        call = textwrap.fill(name + signature(thing), 110, subsequent_indent="    ")
        yield f"```python\n{call}\n```"
    # A mechanism has a file to itself, and that file's docstring. `dataclass` makes one up.
    has_own = thing.__doc__ and not thing.__doc__.startswith(f"{name}(")
    yield from paragraphs(thing.__doc__ if has_own else inspect.getmodule(thing).__doc__)
    if inspect.isclass(thing) and (found := "\n".join(members(thing, has_options))):
        yield from ("Options:" if has_options else "Members:", found)


def page() -> str:
    contents, blocks = [], []
    for module in map(import_module, MODULES):
        blocks.append(f"## {module.__name__}")
        contents.append(f"- [{module.__name__}](#{module.__name__.replace('.', '')})")
        things = {name: getattr(module, name) for name in module.__all__}
        for name in sorted(things, key=lambda name: (inspect.isclass(things[name]), name)):
            if not inspect.ismodule(things[name]):
                blocks += entry(name, things[name])
    return "\n\n".join([HEAD.strip(), "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
