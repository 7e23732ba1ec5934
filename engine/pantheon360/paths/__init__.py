"""Camera paths: presets fitted to a cache, and path files."""
