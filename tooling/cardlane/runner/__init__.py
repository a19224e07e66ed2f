"""Runs jobs on leased cards, and tells of it in events. Linux only."""
