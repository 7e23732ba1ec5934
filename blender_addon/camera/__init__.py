"""The camera: its rig, its paths, and its poses in the engine's space."""
