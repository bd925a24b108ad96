"""What a failing run prints, in the styles of several tools. In each, the bug and an unrelated failure look alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    """The probe fills in `$run` and `$$`, which differ from one run to the next."""

    bug: str
    unrelated: str
    # A test runner reports both failures. Any other program stops at the first.
    is_test_runner: bool = False
    summary: str = ""
    status: int = 1


def _traceback(error: str) -> str:
    frames = '  File "/srv/run$run/main.py", line 9, in <module>\n    main()\n'
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def _logged(text: str, process: str = "EngineCore_DP0") -> str:
    prefix = f"({process} pid=$$) ERROR 03-14 09:26:53 [core.py:71$((run % 10))] "
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def _engine_crash(error: str) -> str:
    last_words = _traceback("RuntimeError: Engine core initialization failed. See root cause above.")
    server = "".join(f"(APIServer pid=7) {line}" for line in last_words.splitlines(keepends=True))
    return _logged("EngineCore failed to start.\n" + _traceback(error)) + server


def _in_a_handler(error: str) -> str:
    link = "\nDuring handling of the above exception, another exception occurred:\n\n"
    return _traceback("KeyError: 'rope_scaling'") + link + _traceback(error)


def _triton(reason: str) -> str:
    source = "def _attend(Q, K, BLOCK: tl.constexpr):\n    k = tl.load(K + offsets)\n        ^"
    return _engine_crash(f"triton.compiler.errors.CompilationError: at 31:8:\n{source}\n{reason}")


def _tests(report: str, summary: str, status: int = 1) -> Style:
    return Style(report.replace("NAME", "scale"), report.replace("NAME", "batch"), True, summary, status)


STYLES = {
    "python": Style(_traceback("IndexError: block $run is past the table"), _traceback("IndexError: no free slot")),
    "handler": Style(_in_a_handler("ValueError: the scale is negative"), _in_a_handler("TypeError: no such type")),
    "engine": Style(_engine_crash("ValueError: no room for $run blocks"), _engine_crash("KeyError: 'lm_head'")),
    "triton": Style(_triton("ValueError('the shapes differ')"), _triton("NameError('TILE is not defined')")),
    "segfault": Style(
        '!!!!!!! Segfault encountered !!!!!!!\n  File "<unknown>", line 0, in copy_blocks\n'
        + _traceback("RuntimeError: Engine core initialization failed."),
        _traceback("RuntimeError: Engine core initialization failed."),
    ),
    "same last error": Style(
        _logged(_traceback("ValueError: bad scale")) + _traceback("AssertionError: the request failed"),
        _traceback("AssertionError: the request failed"),
    ),
    "unittest": _tests(
        f"{'=' * 70}\nFAIL: test_NAME (test_model.Model.test_NAME)\n{'-' * 70}\n"
        + _traceback("AssertionError: $run != 0\n"),
        f"{'-' * 70}\nRan 6 tests in 0.00${{run}}s\n\nFAILED (failures=$failures)\n",
    ),
    "pytest": _tests(
        "________ test_NAME ________\n\n>       assert got == 0\nE       assert $run == 0\n\n",
        "======== $failures failed, 4 passed in 0.${run}s ========\n",
    ),
    "ctest": _tests(
        "1/6 Test #1: NAME ..........***Failed    0.$run sec\n", "\n$failures tests failed out of 6\n", status=8
    ),
    "cargo": _tests(
        "---- model::NAME stdout ----\n\nthread 'model::NAME' panicked at src/lib.rs:$run:9:\nassertion failed: ok\n\n",
        "test result: FAILED. 4 passed; $failures failed\n\nerror: test failed, to rerun pass --lib\n",
        status=101,
    ),
    "go": _tests(
        "--- FAIL: Test_NAME (0.${run}s)\n    model_test.go:17: got $run, want 0\n", "FAIL\nFAIL\tmodel\t0.${run}s\n"
    ),
}
HARMLESS = (
    _logged("Can't load a plugin.\n" + _traceback("ImportError: libflash.so: cannot open shared object file")),
    _logged(_traceback("OSError: the usage file is locked"), process="Worker_TP1"),
    "ERROR:root:No tuned configuration\n" + _traceback("FileNotFoundError: /srv/run$run/tuned.json"),
)
CHATTER = (
    "INFO 03-14 09:26:50 [loader.py:40] Loading weights took 0.$run seconds\n"
    "WARNING 03-14 09:26:51 [cuda.py:9] Failed to import a kernel: ImportError('none')\n"
)
FLAKE = _traceback("OSError: [Errno 98] Address already in use")
