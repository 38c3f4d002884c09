"""Pictures of the table and of a run."""
