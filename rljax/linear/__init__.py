"""Linear value approximation."""
