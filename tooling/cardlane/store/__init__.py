"""What lasts between runs: run folders and the history."""
