"""The place as one triangle mesh."""
