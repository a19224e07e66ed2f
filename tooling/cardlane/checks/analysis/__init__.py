"""What a test asks of its host: cards, ports and devices."""
