"""Long streams: hundreds of short tasks, each batch answered before it is learned."""

from seqbench.families.streams.family import ShortStream, Stream
from seqbench.families.streams.ids import register_ids
from seqbench.families.streams.options import StreamOptions
from seqbench.families.streams.tasks import StreamTask, TaskRequest

__all__ = ["ShortStream", "Stream", "StreamOptions", "StreamTask", "TaskRequest", "register_ids"]
