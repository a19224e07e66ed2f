"""What another version of an upstream package breaks."""
