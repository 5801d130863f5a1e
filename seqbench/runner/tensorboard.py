"""A callback that writes a run's curves for TensorBoard."""

import os
from importlib.util import find_spec
from typing import Any

from seqbench.errors import missing_extra
from seqbench.files import cannot_write, user_path
from seqbench.runner.updates import Update


class TensorBoard:
    """A callback for `seqbench.run` that writes the run's curves for TensorBoard.

    Each value of an `Update` is plotted against the number of trials. A resumed run overwrites the
    points that it repeats.

    Args:
        folder: Where to write. Each seed N gets the subfolder `seed-N`.

    Raises:
        InputError: If the extra `seqbench[tensorboard]` is not installed, or if the folder cannot
            be created.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not find_spec("tensorboard"):
            raise missing_extra("TensorBoard", "tensorboard")
        self.folder = user_path(folder)
        self._writers: dict[int, Any] = {}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder, error) from None

    def __call__(self, update: Update) -> None:
        """Write the values of one update."""
        from torch.utils.tensorboard import SummaryWriter

        if update.seed not in self._writers:
            own = str(self.folder / f"seed-{update.seed}")
            self._writers[update.seed] = SummaryWriter(own, purge_step=update.trials)
        writer = self._writers[update.seed]
        for name, value in update.values.items():
            writer.add_scalar(name, value, update.trials)
        writer.flush()
        if (update.after, update.stage) == ("stage", update.n_stages):
            self._writers.pop(update.seed).close()
