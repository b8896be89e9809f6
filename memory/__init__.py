"""Experience kept across runs."""
