"""Which data a scenario gets."""

from seqbench.data import rendered
from seqbench.data.splits import Data
from seqbench.memory import require_memory
from seqbench.scenarios import options as kinds
from seqbench.scenarios.registry import Entry

_BYTES_PER_DESCRIPTION = 900  # at the peak, while they are drawn and labelled


def load_data(entry: Entry, rules: kinds.Options) -> Data:
    # The readers of other data are imported only when used: they bring torchvision and Pillow.
    if isinstance(rules, kinds.PublicPathOptions):
        from seqbench.data.public import public_data

        return public_data(entry.data, rules.data_dir, rules.download, rules.sizes, rules.data_seed)
    if isinstance(rules, kinds.OwnPathOptions):
        from seqbench.data.own import own_data

        return own_data(rules.data, rules.image_size, rules.sizes, rules.data_seed)
    n_bytes = sum(rules.sizes.values()) * _BYTES_PER_DESCRIPTION
    require_memory(n_bytes, "Describing so many scenes", "Lower the sizes of the splits.")
    if isinstance(rules, kinds.SceneOptions):
        return rendered.scene_data(rules.sizes, rules.width, rules.height, rules.data_seed)
    return rendered.single_data(entry.data, rules.sizes, rules.data_seed)
