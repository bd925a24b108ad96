"""Working trees of our copy."""

import shutil
from pathlib import Path

from .git import GitFailed, git, git_bytes
from .repository import Repository, without_credentials


def check_out(repository: Repository, folder: Path, sha: str) -> None:
    """Leave exactly the commit's files in `folder`, whatever the last build or probe did there."""
    try:
        _switch(repository, folder, sha)
    except (GitFailed, FileNotFoundError):
        # New, or damaged by a kill or a probe: start over.
        remove_tree(folder)
        with repository.lock():
            repository.git("worktree", "add", "--quiet", "--force", "--force", "--detach", "--no-checkout", folder, sha)
        _switch(repository, folder, sha)


def update_submodules(repository: Repository, folder: Path) -> None:
    if (folder / ".gitmodules").is_file():
        # Relative addresses start from the project's own.
        origin = f"remote.origin.url={without_credentials(next(iter(repository.remotes), repository.name))}"
        git_bytes(folder, "submodule", "--quiet", "update", "--init", "--recursive", "--force", settings=[origin])
        git(folder, "submodule", "--quiet", "foreach", "--recursive", "git clean -qffdx")


def remove_tree(folder: Path) -> None:
    """Remove a folder, including what a build left read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        _make_writable(folder)
        shutil.rmtree(folder)


def _make_writable(folder: Path) -> None:
    folder.chmod(0o700)
    for child in folder.iterdir():
        if child.is_dir() and not child.is_symlink():
            _make_writable(child)


def _switch(repository: Repository, folder: Path, sha: str) -> None:
    # Unless the link leads into our copy, git would find some other repository, perhaps the user's around us.
    link = folder / ".git"
    own = link.read_text(errors="replace").removeprefix("gitdir: ").rstrip("\n") if link.is_file() else ""
    if not own.startswith(f"{repository.path}/worktrees/"):
        raise FileNotFoundError(link)
    same_commit = Path(own, "HEAD").read_text(errors="replace").strip() == sha
    git(folder, "checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", sha)
    # Python trusts a .pyc by its source's size and second, so they last only while the commit does.
    git(folder, "clean", "-qffdx", *(["--exclude=__pycache__"] if same_commit else []))
