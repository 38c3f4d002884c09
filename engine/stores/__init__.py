"""Many runs in one database, with an index."""
