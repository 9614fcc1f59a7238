"""What the command reads, and what it writes."""
