"""Forms, which collect the arguments of a tool from a person."""
