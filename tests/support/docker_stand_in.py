"""Stands in for `docker` and `podman`: `docker_stand_in.py FOLDER NAME ARGUMENTS...`.

It takes only options that their manuals list, and runs a container with bubblewrap. Each image has
this machine's shell and Python.
"""

import csv
import json
import os
import sys

_COMMON = {
    *(
        "--rm",
        "--init",
        "--pull",
        "--name",
        "--network",
        "--shm-size",
        "--pids-limit",
        "--cap-drop",
    ),
    *(
        "--security-opt",
        "--user",
        "--workdir",
        "--entrypoint",
        "--mount",
        "--device",
        "--group-add",
    ),
    *("--interactive", "--tty"),
}
_OPTIONS = {"docker": {*_COMMON, "--gpus"}, "podman": _COMMON}
folder, name, *words = sys.argv[1:]


def stored(where, image):
    return f"{folder}/{where}/{image.partition('@')[2]}"


def run(arguments):
    line = [
        "bwrap",
        "--unshare-pid",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "--tmpfs",
        "/tmp",
        "--clearenv",
    ]
    for path in ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix):
        line += ["--ro-bind-try", path, path]
    line += [
        "--setenv",
        "PATH",
        f"{sys.base_prefix}/bin:/opt/bin:/usr/bin:/bin",
        "--setenv",
        "PYTHONPATH",
        "/opt/site",
    ]
    program = []
    while arguments[0].startswith("-"):
        option, _, value = arguments.pop(0).partition("=")
        assert option in _OPTIONS[name], option
        if option == "--mount":
            fields = dict(field.partition("=")[::2] for field in next(csv.reader([value])))
            line += [
                "--ro-bind" if "ro" in fields else "--bind",
                fields["source"],
                fields["destination"],
            ]
        elif option == "--workdir":
            line += ["--chdir", value]
        elif option == "--entrypoint":
            program = [value]
    image = stored("local", arguments.pop(0))
    if os.access(f"{folder}/broken", os.F_OK) or not os.access(image, os.F_OK):
        print("Error response from daemon: no container today", file=sys.stderr)
        sys.exit(125)
    line += ["--ro-bind", f"{image}/opt", "/opt/image", *_links(image)]
    init = ["--as-pid-1", "/bin/sh", "-c", '"$@"; exit $?', "init"]  # it ends with the command
    os.execvp("bwrap", [*line, *init, *program, *arguments])


def _links(image):
    return [word for one in ("site", "bin") for word in ("--symlink", f"/opt/image/{one}", f"/opt/{one}")]


with open(f"{folder}/calls", "a") as calls:  # noqa: PTH123 (pathlib would double its time)
    print(json.dumps(words), file=calls)
match words:
    case ["run", *rest]:
        run(rest)
    case ["pull", *_, image]:
        if not os.access(stored("remote", image), os.F_OK):
            sys.exit("manifest unknown")
        os.makedirs(f"{folder}/local", exist_ok=True)  # noqa: PTH103
        os.symlink(stored("remote", image), stored("local", image))  # noqa: PTH211
    case ["image", "inspect", "--format={{.Size}}", image]:
        if not os.access(stored("local", image), os.F_OK):
            sys.exit("No such image")
        print(10**9)
    case ["image", "rm", image]:
        os.unlink(stored("local", image))  # noqa: PTH108
    case ["rm", "--force", *_] | ["info", *_] | ["--version"]:
        print(f"{name} stand-in")
    case _:
        sys.exit(f"unknown command: {words}")
