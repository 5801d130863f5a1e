"""What the readers of the user's own data share."""

import unicodedata

from seqbench.data import pictures
from seqbench.memory import require_memory

Labelled = list[tuple[pictures.Pixels, str]]

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def require_room(n: int, side: int) -> None:
    require_memory(n * side**2 * 9, f"{n:,} images", "Lower image_size, or give fewer.")


def one_spelling(name: str) -> str:
    """macOS stores accents as separate characters, and other systems as one."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())
