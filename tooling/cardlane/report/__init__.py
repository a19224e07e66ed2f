"""Events in, reports out."""
