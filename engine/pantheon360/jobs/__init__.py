"""What each command does, as functions of file names."""
