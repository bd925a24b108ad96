"""Was it the commit, or its image? Two images differ in more than their commits."""

from collections.abc import Iterator

from ...engine.linear_space import Arm
from ...engine.loop import OutOfBudgetError
from ...model.observations import Observation
from ...model.results import Cause
from ...text import listed
from .suspect import CheckResult, Suspect

_BUILD_THEM = "Build the images that are missing, or search these commits without --image."
_COMPARE_THEM = "Compare the two images' packages, and search their differences with `bisectbot env`."


def check_images(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    if suspect.builds.uses_images:
        for parent in suspect.parents:
            yield _Pair(suspect, parent, name).check()


class _Pair:
    def __init__(self, suspect: Suspect, parent: str, name: str) -> None:
        self._suspect, self._parent, self._name = suspect, parent, name
        self._its_image, self._parents_image = self._owner(suspect.sha), self._owner(parent)
        sides = (("it", suspect.sha, self._its_image), ("its parent", parent, self._parents_image))
        self._borrowed = [
            f"{who} has no image, and ran as its source laid over that of {owner[:9]}"
            for who, sha, owner in sides
            if owner != sha
        ]
        # Only an installed Python package is known to give way to the source that is laid over it.
        self._source_counts = "installed" in self._last_run(suspect.sha).machine

    def check(self) -> CheckResult:
        suspect = self._suspect
        if self._its_image == self._parents_image:
            return self._named("both ran in one image, so only their source differs")
        old, new = (suspect.builds.keys_of(suspect.variant(sha)) for sha in (self._parent, suspect.sha))
        if old.compiled_against != new.compiled_against:
            if self._borrowed and not self._source_counts:
                return self._among_the_missing()
            return self._named("it changes what its image is built from", last=not self._source_counts)

        crossed = Arm("its parent, in its image", suspect.variant(self._parent).but(native=self._its_image))
        parent_fails = suspect.should_fail(self._parent)
        try:
            found = suspect.trials.state_of(crossed, expected=parent_fails)
        except OutOfBudgetError:
            if self._borrowed:  # the proof may only have compared two neighbours' images
                return CheckResult(self._name, "skipped", "the budget ran out", acquits=True)
            raise
        if found.broken == parent_fails:
            return self._named(f"in its image too, its parent's source {found}")
        if found.broken is not None and self._source_counts:
            return self._blame_the_image(crossed, f"in its image, its parent's source {found}")
        if self._borrowed:
            return self._among_the_missing()
        return self._named("its parent's source couldn't be told from it inside its image", last=True)

    def _named(self, detail: str, last: bool = False) -> CheckResult:
        if not self._borrowed:
            detail = f"each ran in its own image; {detail}"
            return CheckResult(self._name, "noted" if last else "confirmed", detail, is_last=last)
        how = "; ".join(self._borrowed)
        summary = f"That rests on a borrowed image: {how}."
        return CheckResult(self._name, "noted", f"{how}; {detail}", summary=summary, is_last=last)

    def _among_the_missing(self) -> CheckResult:
        ends = f"{self._parents_image}...{self._its_image}"
        between = self._suspect.repository.git("rev-list", "--reverse", ends).split()
        candidates = tuple(sha for sha in between if sha in self._suspect.space.nodes)
        detail = (
            f"the difference lies between the images of {self._parents_image[:9]} and "
            f"{self._its_image[:9]}, and the commits between them have none"
        )
        return CheckResult(
            self._name,
            "contradicted",
            detail,
            acquits=True,
            advice=(_BUILD_THEM,),
            other_candidates=candidates,
        )

    def _blame_the_image(self, crossed: Arm, detail: str) -> CheckResult:
        """An image that was built later may hold newer packages, which no commit asked for."""
        suspect, trials = self._suspect, self._suspect.trials
        own = Arm("its parent", suspect.variant(self._parent))
        old, new = trials.packages_of(own.variant), trials.packages_of(crossed.variant)
        ours = self._last_run(suspect.sha).machine["installed"].split()
        moved = [
            f"{package} {old.get(package, 'absent')} to {new.get(package, 'absent')}"
            for package in sorted(old.keys() | new.keys())
            if old.get(package) != new.get(package) and package not in ours
        ]
        if moved:
            detail += f"; the images differ in {listed(moved, 8)}"
        sides = [(self._last_run(self._parent), own), (self._last_run(suspect.sha), crossed)]
        (good, passing), (bad, failing) = sides[::-1] if suspect.span.fix else sides
        confidence, _, _ = trials.differ(failing, passing)
        cause = Cause(kind="build", name="image", good=good.machine["image"], bad=bad.machine["image"])
        return CheckResult(
            self._name,
            "contradicted",
            detail,
            acquits=True,
            causes=(cause,) if confidence else (),
            advice=(_COMPARE_THEM,),
            confidence=confidence,
        )

    def _last_run(self, sha: str) -> Observation:
        runs = self._suspect.evidence.at(self._suspect.space.nodes[sha])
        return next((seen for seen in reversed(runs) if "image" in seen.machine), Observation(commit=sha))

    def _owner(self, sha: str) -> str:
        return self._last_run(sha).machine.get("image_of", sha)
