"""The first release that has a commit."""

from ..history.git import git_bytes
from ..history.patches import diff_between
from ..history.repository import Repository
from ..history.revisions import releases


def first_release(repository: Repository, commit: str) -> str | None:
    """The lowest version with the commit or a cherry-pick of it. A release candidate counts only if no release does."""
    having = [f"--contains={sha}" for sha in (commit, *_cherry_picks(repository, commit))]
    refs = repository.git("for-each-ref", "--format=%(refname)", *having, "refs/tags", "refs/upstream/*/tags/**")
    tags = {ref.partition("/tags/")[2] for ref in refs.splitlines()}
    found = [(version.is_prerelease, version, tag) for version, tag in releases(repository).items() if tag in tags]
    return min(found)[2] if found else None


def _cherry_picks(repository: Repository, sha: str) -> list[str]:
    """Release branches get copies. Either git's own note names the original, or the subject and change are equal."""
    commit = repository.commits([sha])[sha]

    def saying(text: str) -> list[str]:
        tagged = ["--tags", "--glob=refs/upstream/*/tags/*"]
        return repository.git("rev-list", "--no-merges", "-F", f"--grep={text}", *tagged, "--not", sha).split()

    def patch_id(one: str) -> bytes:
        diff = diff_between(repository, f"{one}^", one, context=0)
        return git_bytes(repository.path, "patch-id", "--stable", feed=diff)

    namesakes = repository.commits(saying(commit.subject) if commit.subject else []).values()
    equal = [one.sha for one in namesakes if one.subject == commit.subject and one.parents][:20]
    return [*saying(f"cherry picked from commit {sha}"), *(one for one in equal if patch_id(one) == patch_id(sha))]
