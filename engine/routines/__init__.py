"""Tools whose steps are journalled: routines, sub-agents and questions."""
