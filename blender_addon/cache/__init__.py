"""A 3D Cache in the scene: building, showing and repairing it."""
