"""The rule of repair, with real uv and an index of tiny packages."""

import io
import itertools
import platform
import random
import sys
import tarfile
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bisectbot.builds.cache import Cache
from bisectbot.builds.environments import pythons
from bisectbot.builds.environments.lines import versions_in
from bisectbot.builds.environments.releases import list_releases, nearest_first
from bisectbot.builds.environments.repair import Unresolvable
from bisectbot.builds.environments.resolution import Wanted, resolve
from bisectbot.builds.environments.resolver import ResolverInput
from bisectbot.builds.environments.uv_runner import running_uv
from bisectbot.errors import MachineFault
from bisectbot.system.processes import Launcher
from support.package_index import Index, wheel

DAY, NOW = 86_400, 1_730_000_000


@pytest.fixture
def index(monkeypatch):
    with Index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        yield index


@pytest.fixture
def uv(index, tmp_path):
    with running_uv(Cache(tmp_path / "a cache"), Launcher(), tmp_path / "log") as uv:
        yield uv


def stock(index, *releases, uploaded=NOW - DAY):
    """Each is "name version requirement..."."""
    for name, version, *requires in map(str.split, releases):
        index.add(*wheel(name, version, requires=requires), uploaded)


def resolved(uv, *lines, **more):
    """The versions, and the repairs."""
    found = resolve(uv, Wanted(lines, as_of=datetime.fromtimestamp(NOW, UTC), **more))
    return versions_in(found.pins), {one.name: (one.wanted, one.used) for one in found.repairs}


@pytest.mark.slow
def test_every_kind_of_fault_at_once_moves_only_what_it_must(index, uv):
    stock(index, "torch 2.8.0 triton==3.4.0", "torch 2.6.0 triton==3.2.0", *(f"triton 3.{n}.0" for n in range(7)))
    stock(index, "grammar 0.1.13", "grammar 0.1.17", "grammar 0.1.19", "formers 0.0.33 torch==2.8.0", "formers 0.0.34")
    stock(
        index, "infer 0.4.1 ffi==0.1.0b15", "infer 0.5.0 ffi", "ffi 0.1.0", "ffi 0.1.1", "outlines 1 airports", "free 1"
    )
    stock(index, "free 2", "airports 0.0.1", uploaded=NOW + 200 * DAY)
    lines = "torch==2.8.0", "triton==3.2.0; sys_platform != 'none'", "grammar == 0.1.16", "formers==0.0.33+5d4b.d2025"
    versions, repairs = resolved(uv, *lines, "infer==0.4.1", "outlines", "free", "kernels @ git+https://github.com/a/b")
    assert repairs == {
        "triton": ("==3.2.0", "3.4.0"),
        "grammar": ("==0.1.16", "0.1.17"),
        "formers": ("==0.0.33+5d4b.d2025", "0.0.33"),
        "ffi": ("==0.1.0b15", "0.1.0"),
        "airports": ("any", None),  # whoever has the name now may be someone else
        "kernels": ("git+https://github.com/a/b", None),
    }
    unmoved = {"torch": "2.8.0", "infer": "0.4.1", "outlines": "1", "free": "1"}
    assert versions == unmoved | {name: used for name, (_, used) in repairs.items() if used}


@pytest.mark.parametrize("line", ["torch==2.5.0", "never-published==1"])
def test_a_lost_torch_or_an_unknown_package_has_no_repair(index, uv, line):
    stock(index, "torch 2.4.0", "torch 2.5.1")
    with pytest.raises(Unresolvable, match=line.partition("=")[0]):
        resolved(uv, line)


@pytest.mark.slow
def test_a_package_that_fits_no_release_of_this_torch_gives_way(index, uv):
    stock(index, "torch 2.4.0", "torch 2.5.0", "addon 1 torch==2.5.0", "addon 2 torch==2.5.0")
    assert resolved(uv, "torch==2.4.0+cpu", "addon==1") == (
        {"torch": "2.4.0"},
        {"torch": ("==2.4.0+cpu", "2.4.0"), "addon": ("==1", None)},
    )


@pytest.mark.slow
def test_of_two_lines_that_contradict_each_other_one_is_kept(index, uv):
    stock(index, "app 1 lib<2", "app 2 lib<2", "lib 1.0", "lib 1.9", "lib 2.0", "lib 3.0")
    assert resolved(uv, "app==1", "lib", constraints=["lib==3.0"])[1] == {"lib": ("==3.0", "1.9")}


@pytest.mark.slow
def test_a_later_release_stands_in_but_its_dependencies_keep_the_date(index, uv):
    stock(index, "base 1")
    stock(index, "lib 1.2 base", "lib 2.0 base", "base 2", uploaded=NOW + 300 * DAY)
    assert resolved(uv, "lib==1.1") == ({"lib": "1.2", "base": "1"}, {"lib": ("==1.1", "1.2")})


@pytest.mark.slow
def test_a_source_release_that_does_not_build_gives_way_to_the_nearest_wheel(index, uv):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        text = b'[build-system]\nrequires = []\nbuild-backend = "no_such_backend"\n'
        member = tarfile.TarInfo("old-1.1/pyproject.toml")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
    index.add("old-1.1.tar.gz", data.getvalue(), NOW - DAY)
    stock(index, "old 1.3", "old 2.0", uploaded=NOW + 400 * DAY)
    assert resolved(uv, "old") == ({"old": "1.3"}, {"old": ("==1.1", "1.3")})


@pytest.mark.slow
def test_an_index_that_the_requirements_name_supplies_only_what_the_first_lacks(index, uv):
    stock(index, "cubin 1.0", "other 1")
    with Index() as second:
        name, data = wheel("cubin", "2.0", requires=["other"])
        second.pages |= {"/cubin/": (200, {"Content-Type": "text/html"}, f'<a href="/{name}">x</a>'), f"/{name}": data}
        lines = f"--extra-index-url {second.url}", "cubin==2.0", "other"
        assert resolved(uv, *lines, named_indexes=False) == (
            {"cubin": "1.0", "other": "1"},
            {"cubin": ("==2.0", "1.0")},
        )
        by_url = resolved(uv, f"cubin @ {second.url}/{name}", named_indexes=False)
        assert (by_url, second.asked) == (({}, {"cubin": (f"{second.url}/{name}", None)}), [])
        assert resolved(uv, *lines) == ({"cubin": "2.0", "other": "1"}, {})
        assert "/other/" not in second.asked
    assert resolved(uv, *lines)[1] == {"cubin": ("==2.0", "1.0")}  # it is down


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_on_a_random_index_torch_stays_and_all_that_is_not_met_is_listed(index, uv, seed):
    chance, names, requires = random.Random(seed), ["torch", "a", "b", "c", "d"], {}

    def requirement(name):
        return f"{name}{chance.choice(['==', '==', '>=', '<'])}{chance.randint(1, 5)}"

    for name, version in itertools.product(names, "12345"):
        if chance.random() < 0.7 or version == "3":
            others = {"torch": ["d"], "d": []}.get(name, [other for other in names if other > name])
            requires[name, version] = [requirement(chance.choice(others))] if others else []
            stock(index, " ".join([name, version, *requires[name, version]]))
    lines = ["torch==3", *map(requirement, chance.sample(names[1:], 3))]
    versions, repairs = resolved(uv, *lines)
    assert versions["torch"] == "3" and "torch" not in repairs
    wanted = map(Requirement, [*lines, *(line for pin in versions.items() for line in requires[pin])])
    unmet = {one.name for one in wanted if one.name not in versions or versions[one.name] not in one.specifier}
    assert unmet == repairs.keys()


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_is_never_taken_for_a_lost_release(index, uv, status):
    stock(index, "app 1 lib==1")
    index.pages["/lib/"] = (status, {}, "")
    with pytest.raises(MachineFault, match=f"refused uv .{status}"):
        resolved(uv, "app")
    with pytest.raises(MachineFault, match="refused"):
        list_releases(uv, ResolverInput(pythons.RUNNING, ("lib",)))


@pytest.mark.slow
def test_a_package_for_another_python_is_left_out_unless_that_python_is_there(index, uv):
    other = next(iter(sorted(pythons.installed(uv) & {"3.11", "3.12", "3.13"} - {pythons.RUNNING})), None)
    tag = f"cp{(other or f'3.{sys.version_info.minor + 1}').replace('.', '')}"
    index.add(*wheel("modern", "1", tag=f"{tag}-{tag}-linux_{platform.machine()}"), NOW - DAY)
    assert resolved(uv, "modern>=1") == ({}, {"modern": (">=1", None)})
    if other:
        both = resolved(uv, "modern>=1", pythons=[pythons.RUNNING, other])
        assert both == ({"modern": "1"}, {"python": (pythons.RUNNING, other)})


@pytest.mark.parametrize("settings", ["UV_NO_CONFIG", "UV_CONFIG_FILE", "XDG_CONFIG_HOME"])
def test_releases_are_listed_by_one_process_with_the_users_settings(index, uv, tmp_path, monkeypatch, settings):
    stock(index, *(f"many 1.{n}" for n in range(40)), "many 1.5.post1", "many 1.7rc1")
    index.add(*wheel("many", "1.8.5", tag="cp27-cp27m-win32"))
    if settings != "UV_NO_CONFIG":
        (file := tmp_path / "uv" / "uv.toml").parent.mkdir()
        file.write_text("exclude-newer = '2020-01-01T00:00:00Z'\n")
        monkeypatch.delenv("UV_NO_CONFIG")
        monkeypatch.setenv(settings, str(file if settings == "UV_CONFIG_FILE" else tmp_path))
        assert list_releases(uv, ResolverInput(pythons.RUNNING, ("many",))) == []
        file.write_text("")
    index.asked.clear()
    found = list_releases(uv, ResolverInput(pythons.RUNNING, ("many>=1.4",)))
    assert list(map(str, found)) == ["1.4", "1.5", "1.5.post1", *(f"1.{n}" for n in range(6, 40))]
    assert index.asked == ["/many/"]


versions = st.lists(st.integers(0, 4), min_size=1, max_size=3).map(lambda parts: Version(".".join(map(str, parts))))


@given(st.sets(versions), versions)
def test_no_release_comes_before_one_that_lies_between_it_and_the_pin(releases, pin):
    order = nearest_first(releases, SpecifierSet(f"=={pin}"), [pin])
    assert sorted(order) == sorted(releases)
    for place, release in enumerate(order):
        assert not any(min(pin, release) < later < max(pin, release) for later in order[place:])
