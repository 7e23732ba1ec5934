"""From what a network says of a panorama's perspective crops to its geometry. Nothing here needs torch."""
