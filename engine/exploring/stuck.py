"""Finding runs that nothing could move on, from the graph of the standings that a search saw."""

from collections import defaultdict

from toolstate.engine.exploring.path import Path
from toolstate.states.progress import progress
from toolstate.states.table import State


class Graph:
    def __init__(self) -> None:
        self._sources: dict[int, set[int]] = defaultdict(set)
        self._paths: dict[int, Path] = {}  # This has a shortest path to each standing.
        self._extended: set[int] = set()
        self._moving: set[int] = set()  # From these, one choice leaves the phase or ends the run.

    def add(self, source: int | None, before: Path | None, standing: int, path: Path) -> None:
        self._paths.setdefault(standing, path)
        if source is not None and before is not None:
            self._sources[standing].add(source)
            if {*path.run.phases[len(before.run.phases) :]} - {before.run.phase}:
                self._moving.add(source)

    def extended(self, standing: int) -> None:
        """Every choice from this standing has been tried."""
        self._extended.add(standing)

    def stuck(self) -> list[Path]:
        """For each phase, a short run at rest that can never leave it, unless it is final."""
        hopeful = self._moving | {
            standing
            for standing, path in self._paths.items()
            if _is_over(path) or (standing not in self._extended and _has_a_way_out(path))
        }
        unvisited = list(hopeful)
        while unvisited:
            sources = self._sources[unvisited.pop()] - hopeful
            hopeful |= sources
            unvisited += sources
        found: dict[str | None, Path] = {}
        for standing, path in sorted(self._paths.items(), key=lambda each: _clutter(each[1])):
            if standing not in hopeful and path.point == "rest":
                found.setdefault(path.run.phase, path)
        return list(found.values())


def _clutter(path: Path) -> tuple[bool, int]:
    return bool(progress(path.run).open), path.crashes


def _is_over(path: Path) -> bool:
    """A broken rule is reported as a failure, and so not again here."""
    run, phase = path.run, path.config.in_phase(path.run.phase).phase
    if run.exhausted_reason in ("cancelled", "bad_rule"):
        return True
    return phase.final if phase else run.state is State.DONE


def _has_a_way_out(path: Path) -> bool:
    workflow, phase = path.config.workflow, path.run.phase
    return not workflow or any(
        m.dest not in (None, phase) for m in workflow._spec.moves_from(phase)
    )
