"""Trains the small networks that score the plane sweep, on generated places alone."""
