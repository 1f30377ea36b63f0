"""Runs Nioxide beside its peers, and says which targets hold. `compare` is the entry point."""
