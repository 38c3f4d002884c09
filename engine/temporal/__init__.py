"""The core as a Temporal workflow.

The workflow orders the work and holds no conversation. Activities run `run_loop` and return its
events, so Temporal's history is the run's journal, and workers and clients fold the run from it.
"""
