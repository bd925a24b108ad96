"""Which failures count as the bad end's."""

import pytest

from bisectbot.logparse.output import errors_in
from bisectbot.logparse.signatures import Signature
from bisectbot.model.observations import Observation

ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
ASSERTED = "RuntimeError: CUDA error: device-side assert triggered\n"
DEAD = "RuntimeError: Engine core initialization failed.\n"


def run(log="", status=1, timed_out=False):
    return Observation(commit="c", status=status, timed_out=timed_out, errors=errors_in(log))


def hang(log=""):
    return run(log, status=-9, timed_out=True)


def raised(error, source="step()", file="run.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 7, in main\n    {source}\n{error}\n'


def at(error, file, function, source="raise Error(message)", line=7):
    return run(
        f'Traceback (most recent call last):\n  File "/a/{file}", line {line}, in {function}\n    {source}\n{error}\n'
    )


def in_a_group(traceback):
    group = raised("ExceptionGroup: unhandled errors (1 sub-exception)").splitlines()[1:]
    lines = ["  + Exception Group Traceback (most recent call last):", *(f"  | {line}" for line in group)]
    lines += ["  +-+---------------- 1 ----------------", *(f"    | {line}" for line in traceback.splitlines())]
    lines += ["    +------------------------------------", ""]
    return "\n".join([*lines, "During handling of the above exception, another exception occurred:", "", traceback])


def raising(message, line=7):
    return at(f"ValueError: {message}", "a.py", "load", f'raise ValueError("{message}")', line)


def in_torch(file, function):
    inner = '  File "/v/site-packages/torch/nn.py", line 3, in linear\n    go()\nRuntimeError: shapes differ'
    return at(inner, file, function, f"{function}_layer(x)")


def in_kernel(condition, thread=0):
    return f"index.cu:9: gather: block: [0,0,0], thread: [{thread},0,0] Assertion `{condition}` failed.\n" + ASSERTED


def logged(text, pid=5):
    return "".join(f"(Core pid={pid}) ERROR 02-03 09:10:11 [core.py:88] {line}\n" for line in text.splitlines())


def handling(first, second):
    return f"{raised(first)}\nDuring handling of the above exception, another exception occurred:\n\n{raised(second)}"


def from_(first, second):
    return f"{raised(first)}\nThe above exception was the direct cause of the following exception:\n\n{raised(second)}"


def triton(source, reason):
    return raised(f"triton.CompilationError: at 4:2:\ndef kernel(p):\n\n    {source}\n    ^\n{reason}")


BUG, OTHER, NOISE = raised("ValueError: no room"), raised("KeyError: 'head'"), raised("OSError: no plugin")
HARMLESS = {
    "logged by the engine": logged(NOISE),
    "logged by a worker": logged(NOISE, pid=6),
    "logged by Python's logging": "ERROR:root:no plugin\n" + NOISE,
    "in a thread": "Exception in thread Thread-2 (report):\n" + NOISE,
    "in a group, as a web server's middleware logs it": "ERROR:    Exception in ASGI application\n" + in_a_group(NOISE),
    "with a chain": logged(from_("socket.gaierror: unknown", "ConnectionError: no statistics")),
}
ENDINGS = {
    "uncaught": lambda error: run(error),
    "the engine dies": lambda error: run(logged(error) + raised(DEAD)),
    "logged last": lambda error: run(logged(error)),
    "a plain message": lambda error: run("error: " + error.splitlines()[-1].partition(": ")[2]),
}


def learn(*at_bad, at_good=()):
    return Signature.learn(at_bad, at_good, [*at_bad, *at_good])


def unsupported(model, *supported):
    return run(raised(f"ValueError: Models {[model]} are not supported by {list(supported)}"))


def missing(arguments):
    return run(raised(f"TypeError: forward() missing {arguments}"))


def refused_by(version, field="logprobs"):
    return run(raised(f"ValueError: version {version} takes no {field} here"))


def bad_choice(value, choices):
    return run(f"serve.py: error: argument --parser: invalid choice: '{value}' (choose from {choices})", status=2)


def value_error(message):
    return run(raised(f"ValueError: {message}"))


MODELS = [f"{letter}ForCausalLM" for letter in "BCDEFGHIJKLMNOPQRSTUVWXYZ"]
SAME = {
    "other choices": (bad_choice("mine", "'a', 'b'"), bad_choice("mine", "'a', 'c', 'd'")),
    "other bare choices": (bad_choice("mine", "a, llama3_json"), bad_choice("mine", "a, granite-20b-fc, d")),
    "choices that are cut": (bad_choice("mine", str(MODELS)[1:-1]), bad_choice("mine", "'a', 'b'")),
    "bare choices that are cut": (bad_choice("mine", ", ".join(MODELS)), bad_choice("mine", "a, b")),
    "other supported models": (
        value_error("Phi is unknown. Supported architectures: dict_keys(['Bart', 'Opt'])"),
        value_error("Phi is unknown. Supported architectures: ['Bart', 'Llama']"),
    ),
    "choices before the value": (
        value_error("dtype must be one of half, auto, got tiny"),
        value_error("dtype must be one of auto or full, got tiny"),
    ),
    "a list that grew": (unsupported("Phi", "Bart", "Llama"), unsupported("Phi", "Llama")),
    "a list that shrank": (unsupported("Phi", "Llama"), unsupported("Phi", "Bart", "Llama")),
    "a long list that grew": (unsupported("Phi", "Aria", "Arctic", *MODELS), unsupported("Phi", *MODELS)),
    "a list that grew long": (unsupported("Phi", *MODELS), unsupported("Phi", *MODELS[2:6])),
    "one more missing argument": (
        missing("2 required positional arguments: 'cache' and 'positions'"),
        missing("1 required positional argument: 'cache'"),
    ),
    "a release and its candidate": (refused_by("0.6.2"), refused_by("0.6.2rc1")),
    "two development versions": (refused_by("0.6.3.dev12+gab12f3e.d20241001"), refused_by("0.6.2.post1+cu121")),
    "another stack": (run(raised(ILLEGAL, file="marlin.py")), run(raised(ILLEGAL, file="sampler.py"))),
    "a fault that aborts or hangs": (run(ILLEGAL, status=-6), hang(ILLEGAL)),
    "a function that moved": (at("KeyError: 'a'", "a.py", "load"), at("KeyError: 'a'", "b.py", "load", line=90)),
    "a function that was renamed": (at("KeyError: 'a'", "a.py", "load"), at("KeyError: 'a'", "a.py", "read")),
    "a line that was edited": (at("KeyError: 'a'", "a.py", "load"), at("KeyError: 'a'", "a.py", "load", "d[key]")),
    "memory runs out elsewhere": (at("MemoryError", "a.py", "load"), at("MemoryError", "b.py", "step", "go()")),
    "advice was added": (run("ValueError: the scale is negative. Try 2."), run("ValueError: the scale is negative")),
    "reworded in its place": (raising("the scale is negative"), raising("scale must be positive")),
    "reworded further down": (raising("the scale is negative"), raising("sorry, the given scale is negative", 30)),
    "a harmless traceback before a check": (
        run(NOISE + raised("AssertionError: no")),
        run(raised("AssertionError: no")),
    ),
    "other numbers": (run("IndexError: 70 is past 64"), run("IndexError: 9 is past 8")),
    "another order": (run("KeyError: 'a'\nOSError: b"), run("OSError: b\nKeyError: 'a'")),
    "without the sequel": (run("KeyError: 'a'\nOSError: b"), run("KeyError: 'a'")),
    "other aftermath": (run("KeyError: 'a'\n" + DEAD), run("ConnectionError: refused\nKeyError: 'a'")),
    "a signal through a shell": (run(status=-11), run(status=139)),
    "one bare assert": (
        run(raised("AssertionError", "assert free")),
        run(raised("AssertionError", "assert free", "b")),
    ),
    "one kernel assert": (run(in_kernel("i < n")), run(in_kernel("i < n", thread=31))),
    "a printed traceback comes": (run(NOISE + BUG), run(BUG)),
    "noise at shutdown comes": (run(BUG + logged(NOISE)), run(BUG)),
    "noise after the engine's death": (run(logged(BUG) + DEAD + NOISE), run(logged(BUG) + DEAD)),
    "a handler comes": (run(handling("KeyError: 'a'", "ValueError: no room")), run(BUG)),
    "a wrapper comes": (run(from_("ValueError: no room", "RuntimeError: can't start")), run(BUG)),
    "a wrapper that quotes it": (run(handling("ValueError: no room", "OSError: at start: no room")), run(BUG)),
    "a wrapper that breaks": (run(handling("ValueError: no room", "TypeError: X.__init__() missing 1")), run(BUG)),
    "a worker's error passed on": (
        run(logged(BUG, 6) + logged(raised("RuntimeError: Worker failed with error 'no room'")) + DEAD),
        run(logged(BUG) + DEAD),
    ),
    "a kernel that was edited": (run(triton("a = b", "NameError('b')")), run(triton("c = 1 + b", "NameError('b')"))),
    "a segfault in two spellings": (run("!!!!!!! Segfault encountered !!!!!!!\n" + DEAD), run(status=-11)),
    "a segfault after noise": (run(logged(NOISE), status=-11), run(status=-11)),
    "a hang after the same noise": (hang("OSError: no cache"), hang("OSError: no cache")),
}
DIFFERENT = {
    "another invalid choice": (bad_choice("mine", "'a', 'b'"), bad_choice("yours", "'a', 'b', 'c'")),
    "another value after the choices": (
        value_error("dtype must be one of half, auto, got tiny"),
        value_error("dtype must be one of half, auto, got huge"),
    ),
    "another refused value": (value_error("this is not supported: lora"), value_error("this is not supported: mamba")),
    "another subject beside a list": (unsupported("Phi", "Bart", "Llama"), unsupported("Opt", "Llama")),
    "another subject beside a long list": (unsupported("Phi", *MODELS), unsupported("Opt", *MODELS)),
    "two long lists": (unsupported("Phi", *MODELS), unsupported("Phi", *map(str.lower, MODELS))),
    "an item for another": (unsupported("Phi", "Bart", "Llama"), unsupported("Phi", "Bart", "Opt")),
    "another missing argument": (
        missing("2 required positional arguments: 'cache' and 'positions'"),
        missing("1 required positional argument: 'mask'"),
    ),
    "a longer key": (run("KeyError: ('a', 'b')"), run("KeyError: ('a', 'b', 'c')")),
    "another version and subject": (refused_by("0.6.2"), refused_by("0.6.2rc1", "seed")),
    "another message": (run("RuntimeError: no kernel"), run("RuntimeError: no memory")),
    "one error in two places": (at("KeyError: 'a'", "a.py", "load"), at("KeyError: 'a'", "b.py", "step")),
    "two modules' own code": (at("KeyError: 'a'", "a.py", "<module>"), at("KeyError: 'a'", "b.py", "<module>")),
    "two stubs in one file": (at("NotImplementedError", "a.py", "load"), at("NotImplementedError", "a.py", "step")),
    "two callers of one library": (in_torch("llama.py", "attend"), in_torch("lora.py", "apply")),
    "two checks side by side": (raising("the scale is negative"), raising("the bias is negative", 9)),
    "two names in one message": (raising("head_size must be even"), raising("now block_size must be even")),
    "a cause was added": (run("OSError: can't load the model: no room"), run("OSError: can't load the model")),
    "the engine's error, and its silent death": (
        run(logged(BUG) + raised("AssertionError: the request failed")),
        run(raised("AssertionError: the request failed")),
    ),
    "a silent death, and the engine's error": (
        run(raised("AssertionError: the request failed")),
        run(logged(BUG) + raised("AssertionError: the request failed")),
    ),
    "another class": (run("KeyError: 'a'"), run("ValueError: 'a'")),
    "another GPU fault": (run(ILLEGAL), run(ASSERTED)),
    "only the aftermath": (run("KeyError: 'a'\n" + DEAD), run("ImportError: no ops\n" + DEAD)),
    "only the sequel": (run("KeyError: 'a'\nOSError: b"), run("OSError: b")),
    "an earlier error": (run("KeyError: 'a'"), run("ImportError: no ops\nKeyError: 'a'")),
    "two bare asserts": (run(raised("AssertionError", "assert free")), run(raised("AssertionError", "assert ready"))),
    "two kernel asserts": (run(in_kernel("i < n")), run(in_kernel("p >= 0"))),
    "the cause on the next line": (
        run(raised("dynamo.BackendCompilerFailed: the backend raised:\nKeyError: 'a'")),
        run(raised("dynamo.BackendCompilerFailed: the backend raised:\nOSError: no compiler")),
    ),
    "two invalid settings": (
        run(raised("ValidationError: 1 validation error for Config\n  Value error, too long")),
        run(raised("ValidationError: 1 validation error for Config\n  Value error, no such type")),
    ),
    "a hang, and a hang after a crash": (hang(), hang(raised("ImportError: no ops"))),
    "two errors in one handler": (
        run(handling("KeyError: 'a'", "ValueError: no room")),
        run(handling("KeyError: 'a'", "TypeError: no type")),
    ),
    "two errors from one cause": (
        run(from_("KeyError: 'a'", "ValueError: no room")),
        run(from_("KeyError: 'a'", "TypeError: no type")),
    ),
    "two causes under one handler": (
        run(handling("KeyError: 'a'", "ValueError: can't load")),
        run(handling("OSError: no file", "ValueError: can't load")),
    ),
    "only what was being handled": (
        run(handling("KeyError: 'a'", "ValueError: no room")),
        run(raised("KeyError: 'a'")),
    ),
    "two reasons from Triton": (run(triton("a = b", "NameError('b')")), run(triton("a = b", "shapes must be equal"))),
    "two places in a kernel": (run(triton("a = b", "")), run(triton("store(p)", ""))),
    "two crashes behind one client": (run(logged(BUG) + NOISE), run(logged(OTHER) + NOISE)),
    "two messages after a traceback": (run(NOISE + "error: no room"), run(NOISE + "error: no head")),
    "an error that was survived": (run(BUG), run(logged(BUG) + OTHER)),
    "two reasons from Triton, passed on": (
        run(raised("BackendCompilerFailed: it raised:\nCompilationError: at 3:4:\ndef k():\n  ^\nno room")),
        run(raised("BackendCompilerFailed: it raised:\nCompilationError: at 3:4:\ndef k():\n  ^\nno head")),
    ),
    "two causes in Java": (
        run('Exception in thread "main" a.LoadException: failed\nCaused by: java.io.IOException: no room'),
        run('Exception in thread "main" a.LoadException: failed\nCaused by: java.io.IOException: no head'),
    ),
    "two causes in Rust": (
        run("Error: load\n\nCaused by:\n    no room"),
        run("Error: load\n\nCaused by:\n    no head"),
    ),
    "two panics": (
        run("thread 'main' panicked at src/a.rs:3:9:\nno room", 101),
        run("thread 'main' panicked at src/a.rs:3:9:\nno head", 101),
    ),
    "a hang and a kill": (hang(), run(status=-9)),
    "two signals": (run(status=-11), run(status=-6)),
    "two statuses": (run(status=1), run(status=2)),
    "a silent failure and an exception": (run(), run("ImportError: no ops")),
    "the probe's verdict and a crash": (run("ProbeFailure: zeros"), run(ILLEGAL)),
}


@pytest.mark.parametrize("case", SAME)
def test_one_bug_in_two_guises_matches(case):
    at_bad, elsewhere = SAME[case]
    assert learn(at_bad).matches(elsewhere)


@pytest.mark.parametrize("case", DIFFERENT)
def test_two_bugs_never_match(case):
    at_bad, elsewhere = DIFFERENT[case]
    assert learn(at_bad).matches(at_bad)
    assert not learn(at_bad).matches(elsewhere)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("noise", HARMLESS)
def test_a_harmless_traceback_is_never_the_failure(noise, ending):
    def noisy(error):
        plain = ENDINGS[ending](error)
        return plain.model_copy(update={"errors": errors_in(HARMLESS[noise]) + plain.errors})

    signature = learn(noisy(BUG))
    assert "no room" in signature.root.line
    assert signature.matches(ENDINGS[ending](BUG))
    assert learn(ENDINGS[ending](BUG)).matches(noisy(BUG))
    assert not signature.matches(noisy(OTHER))
    assert not signature.matches(run(HARMLESS[noise]))


def test_an_error_that_passing_runs_print_is_no_cause():
    noise = "OSError: no plugin\n"
    signature = learn(run(noise + "KeyError: 'a'"), at_good=[run(noise, status=0)])
    assert signature.root.line == "KeyError: 'a'"
    assert not signature.matches(run(noise + "ImportError: no ops"))


def test_a_failure_that_the_good_end_shares_gives_way():
    flake, bug = run("OSError: port in use"), run("KeyError: 'a'")
    signature = learn(flake, flake, flake, bug, bug, at_good=[flake])
    assert signature.matches(bug)
    assert not signature.matches(flake)


def test_a_message_that_always_varies_matches_by_how_it_begins():
    signature = learn(*(run(f"RuntimeError: the model said {word}") for word in ("cat", "dog", "owl")))
    assert signature.matches(run("RuntimeError: the model said elk"))
    assert not signature.matches(run("RuntimeError: no kernel"))


def test_the_place_is_ignored_if_it_varies_at_the_bad_end():
    first, second, third = (at("KeyError: 'a'", f"{name}.py", name) for name in ("load", "step", "free"))
    assert learn(first, second).matches(third)


def test_nothing_matches_before_the_bad_end_has_failed():
    assert not learn(run(status=0)).matches(run())
