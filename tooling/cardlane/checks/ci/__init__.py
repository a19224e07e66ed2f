"""What CI runs: workflows, the scripts that they call and the lists that those read."""
