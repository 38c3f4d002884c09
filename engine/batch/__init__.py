"""Many runs of one engine."""
