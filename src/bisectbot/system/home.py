"""Where state and caches live."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Home:
    state: Path  # the store and the logs: worth keeping
    cache: Path  # everything that can be made again

    @classmethod
    def default(cls) -> "Home":
        if root := os.environ.get("BISECTBOT_HOME"):
            return cls.at(Path(root).expanduser())
        folders = platformdirs.PlatformDirs("bisectbot")
        return cls(folders.user_state_path.resolve(), folders.user_cache_path.resolve())

    @classmethod
    def at(cls, root: Path) -> "Home":
        return cls(root.resolve() / "state", root.resolve() / "cache")

    def logs(self, search_id: str) -> Path:
        return self.state / "logs" / search_id

    def search_lock(self, search_id: str) -> Path:
        """Held while the search runs."""
        return self.state / "locks" / f"{search_id}.lock"
