"""Guided mode: the engine keeps the plan, and the model answers narrow questions.

`planner` leads. `choosing` and `writes` pick the tools to offer, `spans` asks for their calls,
`grounding` gives each argument an origin, `binding` turns results into references, `repairs` mends
what failed and `outcome` words the answer. `request`, `orders` and `catalog` read the user's words
and the tools' declarations for them.
"""
