"""What a cache is delivered as, apart from video: a textured mesh and a floor plan."""
