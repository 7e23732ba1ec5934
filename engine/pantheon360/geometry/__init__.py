"""Multi-view geometry on the sphere, shared by photo reconstruction and video odometry."""
