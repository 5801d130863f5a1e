"""Escaping and formatting text for terminals, Markdown, LaTeX and CSV files."""

import re
import string
from collections.abc import Mapping

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # these two would be taken for arguments of the line break before them
    "*": "{*}",
    "…": r"\ldots{}",
}
_MATHS = dict(
    zip(
        "×≤≥≈∞αβγδεζηθκλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ",
        [
            "times",
            "le",
            "ge",
            "approx",
            "infty",
            "alpha",
            "beta",
            "gamma",
            "delta",
            "varepsilon",
            "zeta",
            "eta",
            "theta",
            "kappa",
            "lambda",
            "mu",
            "nu",
            "xi",
            "pi",
            "rho",
            "sigma",
            "tau",
            "phi",
            "chi",
            "psi",
            "omega",
            "Gamma",
            "Delta",
            "Theta",
            "Lambda",
            "Xi",
            "Pi",
            "Sigma",
            "Phi",
            "Psi",
            "Omega",
        ],
        strict=True,
    )
)
_LATEX |= {"−": "$-$"} | {symbol: f"$\\{name}$" for symbol, name in _MATHS.items()}
_JOINERS = "\u200c\u200d"  # part of the spelling of Persian and Indic names
_HARMLESS_IN_MARKDOWN = set("%'\"(),-./;=?+")


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that it is safe to print."""
    return "".join(c if c.isprintable() or c in _JOINERS else repr(c)[1:-1] for c in text)


def labelled(name: str, options: Mapping[str, object]) -> str:
    """Return a name followed by its options, such as "replay capacity=500"."""
    return printable(
        " ".join([name, *(f"{key}={value}" for key, value in sorted(options.items()))])
    )


def aligned(rows: list[list[str]], left: int = 1) -> list[str]:
    """Return the lines of a table whose first `left` columns align left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = ["<" if i < left else ">" for i in range(len(widths))]
    return ["  ".join(map("{:{}{}}".format, row, aligns, widths)).rstrip() for row in rows]


def in_markdown(text: str) -> str:
    """Escape text for a cell of a Markdown table."""
    special = set(string.punctuation) - _HARMLESS_IN_MARKDOWN
    escaped = "".join(f"\\{c}" if c in special else c for c in printable(text))
    return re.sub(r"(?i)(www)\.", r"\1\\.", escaped).replace("\\: ", ": ")


def in_latex(text: str) -> str:
    """Escape text for LaTeX."""
    return "".join(_LATEX.get(c, c) for c in printable(text))


def in_csv(value: object) -> object:
    """Escape a value for a CSV file, so that a spreadsheet does not take it for a formula."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(value)}" if is_formula else printable(value)


def cell(value: float | None, form: str) -> str:
    """Format a number for a table, with a dash for a missing value."""
    return "-" if value is None else format(value, form)
