"""MkDocs hooks that make a site of Markdown which is written to be read in the repository.

They add the README and the other pages from outside docs/, the leaderboard, and a page for each
source file that the manual links to. They also fill in the API pages.
"""

import json
import logging
import os
import re
import shutil
from collections import defaultdict
from pathlib import Path

from markdown import Extension, Markdown
from markdown.inlinepatterns import SimpleTextInlineProcessor
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
DOCS, BOARDS = ROOT / "docs", ROOT / "leaderboards/boards"
OUTSIDE = {  # each page's path in the site, and its file
    "index.md": ROOT / "README.md",
    "changelog.md": ROOT / "CHANGELOG.md",
    "contributing.md": ROOT / "CONTRIBUTING.md",
}
_LANGUAGES = {".py": "python", ".toml": "toml", ".txt": "text", ".cff": "yaml"}
_LOCAL_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=(?:#[^)\s]*)?\))")
_CODE = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.M | re.S)

log = logging.getLogger("mkdocs.hooks")


class _LiteralIndices(Extension):
    """Keeps indices such as R[i][j] as text. Markdown would take them for a reference link."""

    def extendMarkdown(self, md: Markdown) -> None:
        pattern = SimpleTextInlineProcessor(r"(\[[^][]*\])(?=\[)")
        md.inlinePatterns.register(pattern, "literal-indices", 175)  # after code, before links


@event_priority(100)  # before mkdocstrings copies the Markdown extensions
def on_config(config: MkDocsConfig) -> None:
    """List the generated pages in the navigation, in the order of their index pages."""
    config.markdown_extensions.append(_LiteralIndices())
    sections = {title: pages for section in config.nav for title, pages in section.items()}
    for title, folder in (("Scenarios", "scenarios"), ("Methods", "methods")):
        entries = group = []
        for line in (DOCS / folder / "README.md").read_text("utf-8").splitlines():
            if line.startswith("## "):
                group = []
                entries.append({line.removeprefix("## "): group})
            elif row := re.match(r"\| \[`?(.+?)`?\]\((.+?)\)", line):
                group.append({row[1]: f"{folder}/{row[2]}"})
        sections[title][1:1] = entries


def on_pre_build(config: MkDocsConfig) -> None:
    """Copy the baselines to a folder with their import name, where mkdocstrings can find them."""
    copy = ROOT / "build/api/seqbench_baselines"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(ROOT / "baselines", copy, ignore=shutil.ignore_patterns("__pycache__"))


def _site_path(file: Path) -> str:
    """Return where a file of the repository is in the site."""
    for path, outside in OUTSIDE.items():
        if file == outside:
            return path
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    if file.parent == BOARDS:
        return "boards/" + file.name.replace("README", "index").replace(".md", ".html")
    path = "source/" + file.relative_to(ROOT).as_posix()
    return f"{path}.md" if file.suffix in _LANGUAGES else path


def _source_page(config: MkDocsConfig, file: Path) -> File:
    """Return a page that shows a source file, or else the file itself as a download."""
    if file.suffix not in _LANGUAGES:
        return File.generated(config, _site_path(file), abs_src_path=str(file))
    text = (
        f"---\nsearch:\n  exclude: true\n---\n\n# `{file.relative_to(ROOT).as_posix()}`\n\n"
        f"`````{_LANGUAGES[file.suffix]}\n{file.read_text('utf-8')}`````\n"
    )
    unlisted = InclusionLevel.NOT_IN_NAV
    return File.generated(config, _site_path(file), content=text, inclusion=unlisted)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add what the manual needs from outside docs/, and point its links there."""
    for path, file in OUTSIDE.items():
        files.append(File.generated(config, path, abs_src_path=str(file)))
    for file in BOARDS.iterdir():
        if file.suffix != ".md":
            files.append(File.generated(config, _site_path(file), abs_src_path=str(file)))

    def relinked(page: File) -> str:
        def link(match: re.Match[str]) -> str:
            target = (Path(page.abs_src_path).parent / match[0]).resolve()
            if not target.is_file():
                log.warning("%s links to %s, which is not a file.", page.src_uri, match[0])
                return match[0]
            if files.get_file_from_path(_site_path(target)) is None:
                files.append(_source_page(config, target))
            return Path(os.path.relpath(_site_path(target), Path(page.src_uri).parent)).as_posix()

        parts = _CODE.split(page.content_string)
        parts[::2] = [_LOCAL_LINK.sub(link, prose) for prose in parts[::2]]
        return "".join(parts)

    for page in files.documentation_pages():
        page.content_string = relinked(page)
    return files


def _api(module: str) -> str:
    """Return mkdocstrings' directives for what tests/surface.txt lists as public in a module."""
    public: dict[str, dict[str, str]] = defaultdict(dict)  # each name's arguments, by its owner
    surface = (ROOT / "tests/surface.txt").read_text("utf-8")
    for owner, name, arguments in re.findall(r"^([\w.]+)\.(\w+)(\(.*)?$", surface, re.M):
        public[owner][name] = arguments
    directives = []
    for name in sorted(public[module], key=lambda name: (name[0].isupper(), name)):
        if f"{module}.{name}" in public:  # a submodule, which has a page of its own
            continue
        if name in public:
            options = {"members": list(public[name]), "inherited_members": list(public[name])}
        else:  # of any other class, only the documented fields of its constructor are public
            fields = "|".join(re.findall(r"[( ](\w+)", public[module][name])) or "[a-z].*"
            options = {"filters": [f"^({fields})$"], "show_if_no_docstring": False}
        directives.append(f"::: {module}.{name}\n    options: {json.dumps(options)}")
    return "\n\n".join(directives)


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Replace a line such as `<!-- API of seqbench.metrics -->` by that module's documentation."""
    return re.sub(r"^<!-- API of ([\w.]+) -->$", lambda found: _api(found[1]), markdown, flags=re.M)
