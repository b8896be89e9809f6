"""Running a transformer's layers on only those tokens of a padded batch that reach an output."""
