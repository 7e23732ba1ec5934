"""A network looks over a photo's distances as a whole, and mends them from candidates that it is offered.

After Donné and Geiger 2019, "Learning non-volumetric depth fusion using successive reprojections".
`benchmarks.refinement_training` makes the weights.
"""
