"""Which environment and build each variant needs, which of them are cached, and what the others would cost."""

from collections.abc import Mapping, Sequence

from ..builds.cache import Kind
from ..builds.recipe import Keys, unmade_layers
from ..config.settings import Config
from ..errors import Mistake
from ..executors.executor import Machines
from ..history.contents import Parents
from ..model.variants import Settings, Variant
from .timings import Timings


class BuildCatalog:
    def __init__(self, machines: Machines, config: Config, timings: Timings) -> None:
        self._machines = machines
        self.config = config
        self.recipe = machines.recipe(Settings())
        self.uses_images = Kind.IMAGE in self.recipe.typical_seconds
        self.seconds_to_make = timings.of_making

    def keys(self, commits: Parents, settings: Settings) -> dict[str, Keys]:
        return self._machines.recipe(settings).keys(commits)

    def keys_of(self, variant: Variant) -> Keys:
        return self.keys({variant.commit: ()}, variant.settings)[variant.commit]

    def ready(self) -> Mapping[Kind, set[str]]:
        return self._machines.ready()

    def unmade(self, variant: Variant) -> set[Kind]:
        """The kinds of cache entry that would have to be made to run it."""
        return {kind for kind, _ in unmade_layers(self.keys_of(variant), variant.builds, self.ready())}

    def check(self, like: Variant, ends: Sequence[str], commits: Parents | None = None) -> None:
        """Raise now for whatever testing these commits, with this variant's settings, would find missing."""
        ready = self.ready()
        keys = self.keys(commits or dict.fromkeys(ends, ()), like.settings)
        if like.builds == "wheels" and not any(own.wheel for own in keys.values()):
            raise Mistake(
                "--builds wheels: no wheel fits these commits. Wheels are vLLM's CUDA builds, and can't honour "
                "`build`, `build_env` or a pinned torch. Use --builds auto."
            )
        examples = {own: sha for sha, own in keys.items()}
        missing = {layer: sha for own, sha in examples.items() for layer in unmade_layers(own, like.builds, ready)}
        needed = {kind: [sha for (own, _), sha in missing.items() if own is kind] for kind in ready}
        self._machines.check(like.settings, ends, needed)
