"""A plane sweep for interiors: each superpixel tries every plane that is square to the room's axes.

After Furukawa et al. 2009, "Manhattan-world stereo". Small networks score the planes, by how they match the other
photos and by what one photo suggests. Message passing then picks them all together.
"""
