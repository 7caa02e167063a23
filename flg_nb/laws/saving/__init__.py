"""Laws on disk."""
