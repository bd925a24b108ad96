"""The packages that pytest needs to collect a commit's tests, from that commit's own test requirements.

vLLM's list has hundreds, many of them large, so only pytest's plugins and what the tests import are taken.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..system import untrusted
from ..text import decode
from .probe import Probe

# As vLLM has moved the file, newest first.
_FILES = ("requirements/test/cuda.txt", "requirements/test.txt", "requirements-test.txt", "test-requirements.txt")
_PACKAGES_OF = {
    "cv2": ("opencv-python-headless", "opencv-python"),
    "PIL": ("pillow",),
    "sklearn": ("scikit-learn",),
    "skimage": ("scikit-image",),
    "yaml": ("pyyaml",),
    "open_clip": ("open-clip-torch",),
    "opentelemetry": ("opentelemetry-sdk", "opentelemetry-exporter-otlp"),
    "grpc": ("grpcio",),
}
# Not indented, so it runs whenever its module is loaded.
_IMPORT = re.compile(
    r"""^(?:from\s+([\w.]+)\s+import\s+(\([^)]*\)|.*)|import\s+(.*)|\S.*importorskip\(\s*["']([\w.]+))""", re.M
)


@dataclass(frozen=True)
class PytestNeeds:
    file: str | None  # the commit's test requirements
    packages: frozenset[str]
    constraints: dict[str, str]  # the versions that the file gives, by package


def pytest_needs(probe: Probe, checkout: Path) -> PytestNeeds:
    file = next((name for name in _FILES if untrusted.is_file(checkout, checkout / name)), None)
    if file is None:
        return PytestNeeds(None, frozenset(["pytest"]), {})
    listed = {str(canonicalize_name(one.name)): one for one in _requirements(decode((checkout / file).read_bytes()))}
    modules = _imported(_test_sources(probe, checkout), checkout)
    imported = {name for module in modules for name in _PACKAGES_OF.get(module, [canonicalize_name(module)])}
    packages = {name for name in listed if name in imported or name.startswith("pytest-")}
    constraints = {name: f"{name}{one.specifier}" for name, one in listed.items() if one.specifier}
    return PytestNeeds(file, frozenset({"pytest", *packages}), constraints)


def _requirements(text: str) -> Iterator[Requirement]:
    for line in text.splitlines():
        try:
            requirement = Requirement(re.sub(r"(^|\s)#.*|\\$", "", line).strip())
        except InvalidRequirement:  # an option, or a hash
            continue
        if not requirement.url and (requirement.marker is None or requirement.marker.evaluate()):
            yield requirement


def _test_sources(probe: Probe, checkout: Path) -> dict[Path, str]:
    """The tests that the probe names, or else all, and the conftest files above them."""
    own = {checkout / (file.inside or file.path): decode(file.data) for file in probe.files if file.script}
    texts = [word for word in probe.words if isinstance(word, str)]
    texts += [text for path, text in own.items() if path.suffix != ".py"]
    words = {word for text in texts for word in re.findall(r"(?<![\w/:.-])\w[\w./-]{0,200}", text)}
    # vLLM's CI runs pytest from tests/.
    named = [path for word in words for base in ("", "tests") if (path := checkout / base / word).exists()]
    tests = [path for path in [*own, *named] if path.suffix == ".py"]
    tests += [test for path in named if not tests for test in path.rglob("test_*.py")]
    tests = tests or list((checkout / "tests").rglob("test_*.py"))
    conftests = {folder / "conftest.py" for test in tests for folder in test.parents if folder.is_relative_to(checkout)}
    found = {path: decode(path.read_bytes()) for path in {*tests, *conftests} if untrusted.is_file(checkout, path)}
    return found | {path: text for path, text in own.items() if path.suffix == ".py"}


def _imported(sources: dict[Path, str], checkout: Path) -> set[str]:
    """The modules from outside the checkout that these files load, directly or through the checkout's own."""
    outside, waiting, visited = set(), list(sources.items()), set(sources)
    while waiting:
        path, text = waiting.pop()
        for name in _names(text):
            dots = len(name) - len(name.lstrip("."))
            roots = path.parents[dots - 1 : dots] if dots else (checkout, checkout / "src")
            files = [file for root in roots for file in _files_of(root, name.lstrip(".").split("."))]
            if not files and not dots:
                outside.add(name.partition(".")[0])
            waiting += [(file, untrusted.read_text(checkout, file)) for file in set(files) - visited]
            visited.update(files)
    return outside


def _names(text: str) -> set[str]:
    names = set()
    for package, members, plain, optional in _IMPORT.findall(text):
        listed = re.findall(r"(?:^|[,(])\s*([\w.]+)", re.sub("#.*", "", members or plain))
        prefix = package if package.endswith(".") or not package else f"{package}."
        names |= {prefix + member for member in listed} | {package, optional}
    return names - {""}


def _files_of(root: Path, parts: Iterable[str]) -> Iterator[Path]:
    """A module's file, and those of the packages that it lies in."""
    for part in filter(None, parts):
        root /= part
        yield from filter(Path.is_file, (root / "__init__.py", root.with_name(f"{part}.py")))
