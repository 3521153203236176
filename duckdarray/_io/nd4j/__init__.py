"""ND4J's stream and its FlatArray."""
