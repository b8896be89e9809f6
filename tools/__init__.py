"""What the roles and gates measure with."""
