"""Guided mode: the model says what words mean, and code builds a plan that a person can read.

`planner.py` fills the plan, a node for each narrow question, and may make reads to do so.
`checker.py` holds each value of a write to its origin. The plan is then recorded, and `writing.py`
carries it out. All of them raise `Unanswered` where they need the model, and `Due` where they need
a call. The loop records the answer or the result, and they start again from the top.
"""
