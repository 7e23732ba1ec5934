"""Scoring frames against the truth."""
