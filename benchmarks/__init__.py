"""Speed and memory of duckdarray beside its peers, on real data."""
