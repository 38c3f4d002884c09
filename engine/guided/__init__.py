"""Guided mode: the engine keeps the plan, and the model answers narrow questions.

`planner` leads. `choosing`, `writes` and `scope` settle which tools are offered and what they may
be aimed at, `spans` asks for their calls and `habits` tidies them, `grounding` gives each argument
an origin, `schedule` and `binding` turn steps into calls, `repairs` mends what failed and `outcome`
words the answer. `request`, `orders` and `catalog` read the user's words and the tools'
declarations for them.
"""
