"""Reading, writing and tagging video files."""
