"""An undoing often takes away a name that later code needs. Another that lacks it in the same way is worth no run."""

from ...engine.journal import runs_of
from ...model.failures import missing_names
from ..undoing import Undoing
from .suspect import Suspect


class LackingNames:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect = suspect
        self._lacking: list[tuple[str, str]] = []  # an undoing's commit, and the name that stopped it

    def note(self, untestable: Undoing) -> None:
        for seen in runs_of(untestable.variant, self._suspect.trials.journal.entries)[-1:]:
            fatal = (error for error in seen.errors if error.is_in_the_code and not error.caught)
            names = {name for error in fatal for name in missing_names(error.line) if name.isidentifier()}
            self._lacking += [(untestable.variant.commit, name) for name in names]

    def would_stop(self, other: Undoing) -> bool:
        return any(self._mention_it_alike(name, commit, other.variant.commit) for commit, name in self._lacking)

    def _mention_it_alike(self, name: str, one: str, other: str) -> bool:
        """In their lines, and in their paths, since the name may be a module's."""
        repository = self._suspect.repository
        if any(name in path for path in repository.changed_files(one, other)):
            return False
        return not repository.git("diff", "--name-only", "--no-renames", f"-G{name}", one, other)
