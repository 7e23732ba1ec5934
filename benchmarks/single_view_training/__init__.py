"""Trains the network that reads surfaces from one photo, on generated places alone."""
