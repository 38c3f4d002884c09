"""Guided mode: the model says what words mean, and code checks where each value came from.

`planner.work` is a plain function of the run so far. It stops with `Question` where it needs the
model and with `Due` where it needs a call. The loop records either, and the function starts again.
"""
