"""Finds, installs and runs the engine, and drives long work as jobs."""
