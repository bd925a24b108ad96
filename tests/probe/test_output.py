"""The root error in logs as vLLM, CUDA and Python print them."""

import pytest

from bisectbot.logparse.causes import failures_of
from bisectbot.logparse.log_lines import masked
from bisectbot.logparse.output import errors_in
from bisectbot.model.failures import Rank
from bisectbot.model.observations import Observation

CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def raised(error, source="step()"):
    return f'Traceback (most recent call last):\n  File "/app/run.py", line 7, in main\n    {source}\n{error}\n'


def behind(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def root(log):
    error = failures_of(Observation(commit="c", status=1, errors=errors_in(log)))[0].cause
    return error.kind, error.text


WRAPPED = (
    raised("AssertionError: fp8e4nv needs a newer card", 'assert allowed, "fp8e4nv needs a newer card"')
    + CAUSED
    + raised("kernels.errors.CompilationError: at 12:3:\n    load(k)\n    ^")
    + DURING
    + raised("TypeError: CompilationError.__init__() lacks an argument", "raise type(err)(")
)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "ERROR 02-03 09:10:11 engine.py:88] ",
        "ERROR 02-03 09:10:11.250 [v1/engine/core.py:88] ",
        "my-pod-3.1 :: ERROR 02-03 09:10:11 engine.py:88] ",
        "\x1b[1;36m(EngineCore_DP0 pid=41)\x1b[0;0m ERROR 02-03 09:10:11 [core.py:88] ",
        "(VllmWorker rank=2 pid=41) ",
        "(EngineCore pid=40) (RayWorkerWrapper pid=41, ip=192.0.2.1) ",
        "[rank0]: ",
        "server-1  | 2025-02-03T09:10:11.123456789Z ",
        "[pod/serve-0/vllm] ",
        "Feb  3 09:10:11 box python3[41]: ",
        "2025-02-03 09:10:11,250 - ERROR - ",
    ],
)
def test_the_root_cause_is_found_behind_any_prefix_and_wrapper(prefix):
    assert root(behind(prefix, WRAPPED)) == ("AssertionError", "fp8e4nv needs a newer card")


def test_a_pasted_traceback_has_lost_its_indents():
    flat = "\n".join(line.strip() for line in (raised("queue.Empty") + CAUSED + raised("OSError: late")).split("\n"))
    assert root(flat) == ("Empty", "")


@pytest.mark.parametrize(
    "line",
    [
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        "torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
        "RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered",
        "ERROR 02-03 09:10:11 engine.py:8] RuntimeError('In a step: CUDA error: an illegal memory access\\nMore')",
        "[rank1]:[E203 09:10:11.5 ProcessGroupNCCL.cpp:15] watchdog ended with exception: an illegal memory access",
        "  what():  CUDA error: an illegal memory access was encountered",
        "cupy.CUDARuntimeError: cudaErrorIllegalAddress",
        "Error: launch gave CUDA_ERROR_ILLEGAL_ADDRESS",
        "========= Invalid __global__ read of size 4 bytes",
        "Memory access fault by GPU node-2 on address 0x7f00",
    ],
)
def test_each_spelling_of_an_illegal_access_is_one_fault(line):
    assert root(raised("RuntimeError: cuBLAS gave up") + line) == ("CUDA", "illegal memory access")


@pytest.mark.parametrize(
    "remark",
    [
        "WARNING 02-03 09:10:11 dump.py:14] Could not save the inputs: CUDA error: an illegal memory access",
        "looking for an illegal memory access",
        "Compile with TORCH_USE_CUDA_DSA to enable device-side assertions.",
        "error: illegal address in the configuration",
    ],
)
def test_a_remark_is_no_gpu_fault(remark):
    assert root(remark + "\n" + raised("RuntimeError: Error Internal")) == ("RuntimeError", "Error Internal")


@pytest.mark.parametrize(
    "aftermath",
    [
        raised("vllm.v1.engine.exceptions.EngineDeadError: the core has a problem"),
        raised("RuntimeError: Engine core initialization failed. Look above."),
        raised("Exception: WorkerProc initialization failed in the background"),
        raised("TimeoutError: RPC call to execute_model timed out."),
        raised("openai.APIConnectionError: Connection error."),
        raised("zmq.error.ZMQError: Operation not supported"),
        raised("RuntimeError: [pair.cc:5] Connection closed by peer [192.0.2.1]:4000"),
        "Exception ignored in: <function LLM.__del__ at 0x7f00>\n" + raised("AttributeError: no attribute 'engine'"),
        "ERROR 02-03 09:10:11 [core.py:5] EngineCore failed to start.\n",
        "CRITICAL 02-03 09:10:11 launcher.py:9] MQLLMEngine is already dead\n",
    ],
)
def test_what_follows_any_crash_is_never_the_root(aftermath):
    assert [error.rank for error in errors_in(aftermath)] == [Rank.AFTERMATH]
    assert root(aftermath + "Fatal Python error: Segmentation fault\n") == ("Fatal Python error", "Segmentation fault")


def test_an_error_raised_while_handling_mere_aftermath_is_the_root():
    log = raised("asyncio.exceptions.CancelledError") + DURING + raised("KeyError: 'slot'")
    assert root(log) == ("KeyError", "'slot'")


@pytest.mark.parametrize(
    "line",
    ["!!!!!!! Segfault encountered !!!!!!!", "(Worker pid=7) *** SIGSEGV received at time=17 on cpu 4 ***"],
)
def test_a_segfault_is_the_root_of_the_engine_s_death(line):
    log = f'{line}\n  File "<unknown>", line 0, in copy\n' + raised("RuntimeError: Engine core initialization failed.")
    assert root(log) == ("Fatal Python error", "Segmentation fault")


@pytest.mark.parametrize("prefix", ["ERROR 02-03 09:10:11 [core.py:88] ", "(Core pid=4) ERROR 09:10:11 core.py:88] "])
@pytest.mark.parametrize(
    ("record", "kind"),
    [
        (raised("RuntimeError: Engine core initialization failed.\nSee the log of each worker"), "RuntimeError"),
        ("Dumping input data\nscheduled=[1, 2]\n" + raised("EngineDeadError: gone"), "error"),
        (raised("RuntimeError: the graph broke\nKeyError: 'in a hint'\nerror: see above"), "RuntimeError"),
    ],
)
def test_a_continuation_line_is_no_error(prefix, record, kind):
    assert root(behind(prefix, record))[0] == kind
    assert Rank.MESSAGE not in [error.rank for error in errors_in(behind(prefix, record))]


def test_a_command_line_s_refusal_is_an_error():
    assert root("usage: vllm\nvllm serve: error: unrecognized arguments: --x")[1].endswith("arguments: --x")


def test_workers_print_through_one_another():
    one, two = (behind(f"(Worker pid={pid}) ", raised("queue.Full")).splitlines() for pid in (1, 2))
    log = "\n".join([one[0], "Loading: shards", one[1], two[0], one[2], "Killed", two[1], one[3], two[2], two[3]])
    assert [(error.kind, error.rank) for error in errors_in(log)] == [("Full", Rank.EXCEPTION)]


def test_a_progress_bar_leaves_its_line_open():
    assert root("Prompts:  50%|##   | 1/2 [00:01<00:01, 1.0it/s]" + raised("queue.Full")) == ("Full", "")


@pytest.mark.parametrize(
    "wrapped",
    [
        "Error in model execution (input dumped to /tmp/in_0203.pkl): no kernel",
        "Worker failed with error 'no kernel', please check the stack trace above",
        "no kernel [repeated 3x across cluster]",
    ],
)
def test_a_message_is_the_same_however_it_was_passed_on(wrapped):
    assert root(raised(f"RuntimeError: {wrapped}")) == ("RuntimeError", "no kernel")


def test_the_last_error_survives_any_number_before_it():
    noise = "".join(f"ValueError: noise {'x' * count}\n" for count in range(100))
    errors = errors_in(noise + "KeyError: 'slot'\n")
    assert (len(errors), errors[-1].kind) == (16, "KeyError")


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("shapes 4x8 and [1, 2, 3] on cuda:0", "shapes 16x2 and [7] on cuda:1", True),
        ("no /home/a/lib/ops.so", "no /srv/b/ops.so", True),
        ("no /tmp/tmpab12_xyz", "no /tmp/run-qq", True),
        ("request cmpl-ad9b68a083ad-0 at 0x7f3a", "request cmpl-77fe01bc9d2e-1 at 0x55e0", True),
        ("got 0.25", "got nan", True),
        ("no /lib/ops.so", "no /lib/config.json", False),
        ("not for float16", "not for float32", False),
        ("not for int8", "not for int4", False),
    ],
)
def test_masks_hide_only_what_varies_between_runs(one, other, alike):
    assert (masked(one) == masked(other)) is alike


@pytest.mark.parametrize("filler", ["a.", "-", " ", "[1]", "pid=1", "CUDA ", "/a", "Assertion `", "ERROR "])
def test_a_huge_line_hides_nothing_after_it(filler):
    log = "ERROR (" + filler * (1_000_000 // len(filler)) + "\n" + raised("KeyError: 'slot'")
    assert root(log) == ("KeyError", "'slot'")
