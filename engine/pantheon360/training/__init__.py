"""Curating training pairs, and fine-tuning a checkpoint on them."""
