"""Trains the small networks that score the plane sweep, on generated interiors alone."""
