"""Where bytes live: scratch, the tile cache, temporary files and workspaces."""
