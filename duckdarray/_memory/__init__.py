"""Where bytes live: scratch, the tile cache, temporary files and workspaces."""

from duckdarray._memory.account import Charge
from duckdarray._memory.allocator import HEAP, Allocator, Payload, Scope, handed_over
from duckdarray._memory.events import calling_frame, running
from duckdarray._memory.ledger import Size
from duckdarray._memory.lifetime import Descriptor
from duckdarray._memory.spilling import Spilled, bytes_on_disk, spill
from duckdarray._memory.workspace import (
    Birth,
    Workspace,
    current_workspace,
    parent_workspace,
    workspaces,
)
