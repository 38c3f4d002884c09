"""Guided mode: the model says what words mean, and code checks where each value came from.

`planner.work` is a plain function of an `Errand`, which is what guided mode knows of the run. It
raises `Unanswered` where it needs the model, and `Due` where it needs a call. The loop records the
answer or the result, and the function starts again. Only `deciding.py` knows the run.
"""
