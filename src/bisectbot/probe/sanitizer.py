"""Run a command under compute-sanitizer's memcheck."""

SANITIZER = "compute-sanitizer"
_OPTIONS = (
    *("--tool=memcheck", "--target-processes=all", "--error-exitcode=1", "--report-api-errors=no"),
    "--launch-timeout=0",  # by default it gives up after 60 s with no CUDA call, and an engine can take longer
    "--require-cuda-init=no",  # by default it exits 255 if there is none, as when a probe skips the commit
)
# With the last option it can exit 0 after the command has crashed or never started, so that status is taken apart.
_SCRIPT = f"""
noted=$(mktemp)
{SANITIZER} {" ".join(_OPTIONS)} sh -c '"$@"; echo $? > "$0"' "$noted" "$@"
found=$? own=$(cat "$noted")
if [ -z "$own" ] && [ "$found" != 1 ]; then
    echo '{{"kind": "fault", "reason": "{SANITIZER} failed to run it"}}' > "$BISECTBOT_REPORT"
    exit 1
fi
[ "${{own:-0}}" = 0 ] || exit "$own"
exit "$found"
"""
UNDER_THE_SANITIZER = ("sh", "-c", _SCRIPT, SANITIZER)
