"""What is known of one GPU."""

from dataclasses import dataclass

from packaging.version import Version


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    name: str
    capability: Version
    free_gb: float
    driver: str

    def is_named(self, name: str) -> bool:
        """CUDA takes an index, or the start of a UUID."""
        return name == self.index or ("-" in name and self.uuid.startswith(name))
