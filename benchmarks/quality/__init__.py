"""Generated places with known poses, depth and views, and the scores of a reconstruction against them."""
