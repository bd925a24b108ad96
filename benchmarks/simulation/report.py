"""Markdown tables, and figures held against their targets."""

from collections.abc import Iterable, Sequence


class Report:
    def __init__(self) -> None:
        self.missed: list[str] = []
        self._targets: list[tuple[str, ...]] = []

    def at_most(self, what: str, figure: float, target: float) -> None:
        self._hold(what, figure, f"at most {target:.3g}", figure <= target)

    def at_least(self, what: str, figure: float, target: float) -> None:
        self._hold(what, figure, f"at least {target:.3g}", figure >= target)

    def section(self, title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print a table, and then the targets that were checked while making it."""
        print(f"### {title}\n")
        _table(heads, rows)
        if self._targets:
            _table(["Target", "Measured", "Needed", "Result"], self._targets)
        self._targets = []

    def _hold(self, what: str, figure: float, target: str, met: bool) -> None:
        self._targets.append((what, f"{figure:.3g}", target, "met" if met else "MISSED"))
        if not met:
            self.missed.append(what)


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [
        f"| {' | '.join(f'{cell:.1f}' if isinstance(cell, float) else str(cell) for cell in row)} |" for row in rows
    ]
    print(f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines, "", sep="\n", flush=True)
