"""Optimisers over arrays. They do not depend on machines or backends."""
