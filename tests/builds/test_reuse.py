"""Compile only what changed, with real CMake, Ninja and gcc."""

import pytest

from support import cmake_vllm
from support.benches import Bench, search_in_process
from support.cmake_vllm import CMAKE, c_file, first_files, pin
from support.fake_vllm import history, vllm_wheel

SHOW = "print(vllm.numbers())"


@pytest.fixture
def flash(tmp_path):
    return cmake_vllm.external(tmp_path / "flash")


@pytest.fixture
def scene(lab, tmp_path, flash):
    """Commit 0 has a wheel, and each later one makes the given change."""

    def scene(*changes, wheel=True):
        files = [first_files(flash), *changes]
        repo = history(tmp_path / "vllm", len(changes), files.__getitem__, tags={"v0.6.1": 0})
        if wheel:
            lab.index.add(*vllm_wheel(repo, 0, "0.6.1"))
        return repo, {"python": cmake_vllm.own_environment(tmp_path / "own")}

    return scene


@pytest.mark.slow
def test_a_change_in_csrc_takes_the_other_libraries_from_the_wheel_and_downloads_nothing(lab, scene, flash):
    repo, config = scene({"csrc/kernel.c": c_file(2)}, {"csrc/common.h": "#define MOE 2\n"})
    flash.path.rename(flash.path.with_name("gone"))
    bench = Bench(repo, lab.probe(SHOW), config)
    assert bench.says(1) == "2:here 1:wheel 1:wheel interface.py old.py"
    assert bench.last.machine["libraries"] == "_C compiled; _moe_C, flash from wheel vllm 0.6.1"
    assert bench.says(2) == "2:here 2:here 1:wheel interface.py old.py"  # through two #includes
    origins = f"_moe_C compiled; _C from build {repo[1][:9]}; flash from wheel vllm 0.6.1"
    assert bench.last.machine["libraries"] == origins


@pytest.mark.slow
def test_a_new_pin_compiles_its_project_alone_and_source_compiles_everything(lab, scene, flash):
    repo, config = scene(pin(flash, 1))
    bench = Bench(repo, lab.probe(SHOW), config)
    assert bench.says(1) == "1:wheel 1:wheel 2:here interface.py"
    assert bench.says(1, builds="source") == "1:here 1:here 2:here interface.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"CMakeLists.txt": "# a comment\n" + CMAKE}, "1:wheel 1:wheel 1:wheel"),
        ({"CMakeLists.txt": CMAKE + "target_compile_options(_moe_C PRIVATE -O1)\n"}, "1:wheel 1:here 1:wheel"),
        ({"CMakeLists.txt": CMAKE.replace("include(F", "add_compile_options(-O1)\ninclude(F")}, "1:here 1:here 1:here"),
        ({"CMakeLists.txt": "set(USE_MORE ON)\n" + CMAKE}, "1:here 1:wheel 1:wheel"),
        ({"csrc/moe/common.h": "#define MOE 1\n"}, "1:wheel 1:here 1:wheel"),
    ],
    ids=["nothing", "one's flags", "everyone's flags", "a download joins _C", "a header that may shadow another"],
)
def test_cmakes_records_decide_what_changed(lab, scene, change, expected):
    repo, config = scene(change)
    assert Bench(repo, lab.probe(SHOW), config).says(1) == f"{expected} interface.py old.py"


@pytest.mark.slow
def test_a_header_named_by_a_macro_is_always_compiled(lab, scene):
    hidden = {"csrc/moe/moe.h": '#define HEADER "common.h"\n#include HEADER\n'}
    repo, config = scene(hidden, {"csrc/common.h": "#define MOE 2\n"}, wheel=False)
    bench = Bench(repo, lab.probe(SHOW), config)
    assert bench.says(1).startswith("1:here 1:here") and bench.says(2).startswith("1:here 2:here")
    assert bench.last.machine["libraries"] == f"_moe_C compiled; _C, flash from build {repo[1][:9]}"


@pytest.mark.slow
def test_a_build_that_reads_another_platforms_file_is_not_shared_with_a_commit_that_changes_it(lab, scene):
    reads = {"csrc/kernel.c": c_file("CPU", '"cpu/types.h"'), "csrc/cpu/types.h": "#define CPU 5\n"}
    repo, config = scene(reads, {"csrc/cpu/types.h": "#define CPU 6\n"}, wheel=False)
    bench = Bench(repo, lab.probe(SHOW), config)
    assert len({keys.build for keys in bench.recipe.keys({repo[1]: (), repo[2]: ()}).values()}) == 1
    assert [bench.says(number)[0] for number in (1, 2, 1)] == ["5", "6", "5"] and not bench.last.made


@pytest.mark.slow
def test_confirming_a_culprit_beside_a_wheel_compiles_only_the_library_that_it_changed(lab, scene, flash):
    repo, config = scene({"csrc/kernel.c": c_file(2)})
    flash.path.rename(flash.path.with_name("gone"))
    result = search_in_process(repo, lab.probe("assert vllm.numbers().startswith('1')"), config, confidence=0.9)
    assert (result.culprit, result.builds) == (repo[1], 2)
    assert ("same kind of build", "confirmed") in [(check.name, check.state) for check in result.checks]
