"""Makes the weights of `stereo.refinement`."""
