"""Find, build and question Python environments."""
