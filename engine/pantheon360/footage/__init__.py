"""360° video as input: the camera's path through it, its key frames, and steadying it."""
