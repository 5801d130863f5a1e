"""A table, and its forms as Markdown and plain text."""

from collections.abc import Collection
from dataclasses import dataclass

from seqbench.text import aligned, in_markdown


@dataclass(frozen=True)
class Table:
    """A table of text with a title and a note."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    left: int = 1  # columns of text, before those of numbers
    bold: Collection[tuple[int, int]] = ()  # row and column, from 0

    def markdown(self) -> str:
        """Return the header and the rows as Markdown."""
        rule = ["---" if i < self.left else "---:" for i in range(len(self.header))]
        header, *rows = ([*map(in_markdown, row)] for row in (self.header, *self.rows))
        for row, column in self.bold:
            rows[row][column] = f"**{rows[row][column]}**"
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def section(self) -> str:
        """Return the title, the note and the table as a section of Markdown."""
        return f"## {in_markdown(self.title)}\n\n{in_markdown(self.note)}\n\n{self.markdown()}"

    def text(self) -> str:
        """Return the title, the aligned table and the note as plain text."""
        lines = aligned([self.header, *self.rows], self.left)
        return "\n".join([self.title, "", *lines, "", self.note])
