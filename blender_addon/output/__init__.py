"""From the scene to frames, takes and their playback."""
