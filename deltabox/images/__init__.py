"""Container images: finding, pulling and building the one that a policy names."""
