"""Each primitive's partner, whose cost follows the entries. It declines what it cannot do."""
