"""A straight history for the benchmarks that run the real command."""

import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from random import Random


def make_history(folder: Path, commits: int, native_every: int) -> Path:
    """The file `n` holds the commit's number, and `native` changes now and then."""
    return _write(folder, ({"n": f"{number}", "native": f"{number // native_every}"} for number in range(commits + 1)))


def make_python_history(folder: Path, commits: int) -> Path:
    """400 modules of 400 lines. Each commit rewrites 80 lines in four of them."""
    random = Random(0)

    def function(number: int) -> str:
        names = (random.randrange(20_000) for _ in range(9))
        return f"def function_{number}(self):\n" + "".join(f"    name_{n} = self.call(name_{n // 2})\n" for n in names)

    def changes() -> Iterator[dict[str, str]]:
        modules = {f"package/module_{number}.py": list(map(function, range(40))) for number in range(400)}
        yield {path: "".join(functions) for path, functions in modules.items()}
        for _ in range(commits):
            for path in (paths := random.sample(list(modules), 4)):
                for number in random.sample(range(40), 2):
                    modules[path][number] = function(number)
            yield {path: "".join(modules[path]) for path in paths}

    return _write(folder, changes())


def _write(folder: Path, commits: Iterable[Mapping[str, str]]) -> Path:
    """Its ends are `good` and `bad`."""
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder], check=True)
    stream = []
    for number, files in enumerate(commits):
        stream.append(
            f"commit refs/heads/main\ncommitter B <b@example.invalid> {1_700_000_000 + number} +0000\ndata 0\n"
        )
        stream += [f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items()]
        stream.append(f"reset refs/tags/{'bad' if number else 'good'}\nfrom refs/heads/main\n")
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    return folder
