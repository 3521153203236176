"""blosc2's format for arrays, with our checksums or without."""
