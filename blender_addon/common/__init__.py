"""Helpers that know Blender but not the engine."""
