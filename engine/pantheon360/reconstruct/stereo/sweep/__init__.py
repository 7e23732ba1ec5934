"""A plane sweep: each superpixel tries every plane that is square to the walls.

After Furukawa et al. 2009, "Manhattan-world stereo". Small networks score the planes, by how they match the other
photos and by what one photo suggests. Message passing then picks them all together.
"""
