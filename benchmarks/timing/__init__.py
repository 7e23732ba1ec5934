"""The rows of speed.py. These modules load only the standard library; the work is in `workers`."""
