"""The transition table and the records of a run. No I/O and no clock. Private: use `toolstate`."""
