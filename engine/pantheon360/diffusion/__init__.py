"""The `diffusion` generator: Stable Video Diffusion, conditioned on the cache."""
