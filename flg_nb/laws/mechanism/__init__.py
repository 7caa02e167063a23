"""What a law does: its fixed points, and the causes of its steps."""
