"""The commands in a post, split into words as a shell would split them. Nothing is run or expanded by a shell."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..serving.options import split_options
from .cues import HEDGE, Stance, stance_of
from .findings import quote
from .posts import Post, is_log_line, sentences_of

_PROGRAMS = {
    "container": r"(?:docker|podman|nerdctl) +(?:container +)?run\b",
    "server": r"""vllm(?: +|["']?(?:,\s{0,40}|\s{1,40}- +)["']?)serve\b|"""  # also as two items of a list
    r"""vllm[./]entrypoints[./](?:openai[./]api_server(?:\.py)?+(?!", line|:\d|#L)|cli\.main +serve)\b""",
    "curl": r"curl\b",
    "benchmark": r"vllm +bench +serve\b|bench(?:mark)?_serving(?:\.py)?\b|(?:aiperf|genai-perf) +profile\b",
    "offline_benchmark": r"vllm +bench +(?:throughput|latency)\b|benchmark_(?:throughput|latency)\.py\b",
    "lm_eval": r"lm[_-]eval\b(?= +(?:run +)?[\\-])",
    "pytest": r"pytest\b",
    "flags": r"(?=--[a-z][\w-]{3})",  # with no program that we know in front
}
_PROGRAM = re.compile(r"(?<![\w-])(?:" + "|".join(f"(?P<{kind}>{way})" for kind, way in _PROGRAMS.items()) + ")", re.A)
# A piece of a word. A <placeholder> or a substituted command stays as text, which marks the word as unknown.
_PIECE = (
    r"""'(?P<single>[^']{0,20000}+)'|"(?P<double>(?:[^"\\]|\\.){0,20000}+)"|\\(?P<escaped>\S)|"""
    r"""(?P<plain><\w[\w /-]{0,40}>|\$\([^()\n]{0,200}\)|`[^`\n]{1,200}`|"""
    r"""[^\s'"\\;|&<>`()\u3000-\u303f\uff00-\uff20]++)"""
)
_PIECES = re.compile(_PIECE, re.S)
_WORD = re.compile(rf"(?!#|\d>)(?:{_PIECE})++", re.S)
# People forget the backslash, put a comment after it, or lose the line end that followed it.
_SPACE = re.compile(
    r"(?:[ \t]++|\\{1,2}(?=\s)[ \t]*+(?:#.*+)?\s*+|(?:#.*+)?(?:\n[ \t]*+(?:#.*+)?){1,3}+(?=--?[A-Za-z])){1,20}+"
)
# Arguments as a list, in YAML, JSON or Python.
_ITEM = re.compile(
    r"""\s*+(?:,\s*+|- ++(?P<line>[^\s"'].*+))?+"""
    r"""(?(line)|(?:- +)?(?P<quote>["'])(?P<item>.*?)(?<!\\)(?P=quote))"""
)
# In YAML's brackets, an item needs no quotes.
_OPEN_LIST = re.compile(r"""(?:command|[aA]rgs): *\[(?:[^\]]*,)?\s*(["']?)$""")
_ITEM_IN_BRACKETS = re.compile(
    r"""(?:^|\s*+,\s*+)(?:(?P<quote>["'])(?P<item>.*?)(?<!\\)(?P=quote)|(?P<line>[^\s"',\]][^,\]\n]*+))"""
)
_ASSIGNMENT = re.compile(r"^[ \t$]*(export +)?([A-Za-z_]\w*=.*)", re.M)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
_LAUNCHER = re.compile(r"\S*python[\d.]*|-[mOu]|nohup|exec|env|sudo|time|uv|run|\\|\S*/|[$#>!%]")
_DOCKER_SWITCH = re.compile(r"-[ditP]+|--(?:rm|detach|interactive|tty|privileged|init|read-only|replace|no-\w+)")
_SERVER = re.compile(r"(?:\bvllm +serve|^serve|\.openai\.api_server)(?=\s|$)")
_LAUNCHED = re.compile(r"(?<=\s)vllm(?: +serve|\.entrypoints)\b")
_ADVICE = re.compile(r"\b(?:without|tried|adding|consider)\b")
_ENDS_A_SENTENCE = ".,:"
_REFERS_BACK = re.compile(r"(?:this|it|that|the above|works)\b.*[^:]$")
_MOST_COMMANDS = 500
_MOST_WORDS = 400
_LONGEST = 40_000


@dataclass(frozen=True)
class TypedCommand:
    kind: str  # a key of _PROGRAMS
    words: list[str]  # after the program's name
    post: Post
    start: int
    end: int
    variables: dict[str, str] = field(default_factory=dict)
    remark: str = ""  # what the post says of it, in lower case

    @property
    def quoted(self) -> str:
        return quote(self.post.typed, self.start, self.start + 150)

    @property
    def is_advice(self) -> bool:
        return self.stance() == "good" or bool(HEDGE.search(self.remark) or _ADVICE.search(self.remark))

    def stance(self, good_versions: Sequence[str] = ()) -> Stance | None:
        """`good` for a workaround, or for the command of a version that works."""
        said = "good" if re.search(r"work.?around|mitigat", self.remark) else stance_of(self.remark)
        of_a_good_version = any(re.search(rf"{re.escape(version)}(?!\.?\w)", self.remark) for version in good_versions)
        return said or ("good" if of_a_good_version else None)


def commands_in(post: Post) -> list[TypedCommand]:
    text, position = post.typed, 0
    found: list[TypedCommand] = []
    known: dict[str, str] = {}  # the shell's variables so far
    exported: dict[str, str] = {}  # since the last server
    for _ in range(_MOST_COMMANDS):
        if not (program := _PROGRAM.search(text, position)):
            break
        for export, line in _ASSIGNMENT.findall(text, position, program.start()):
            assigned = _assignments(split_words(line, known)[0])
            known |= assigned
            exported |= assigned if export else {}
        words, end = _arguments(text, program, known)
        position = max(end, program.start() + 1)
        if program.lastgroup == "flags" and (launched := _LAUNCHED.search(text, program.start(), end)):
            position = launched.start()  # the flags are those of a profiler, or of `docker exec`
        elif words:
            variables = exported | _assignments(_words_in_front(line_before(text, program.start()), known))
            found.append(TypedCommand(str(program.lastgroup), words, post, program.start(), end, variables))
            if program.lastgroup in ("server", "container") and not words[0].isalpha():
                exported = {}
    return [_in_container(one) if one.kind == "container" else one for one in with_remarks(found)]


def split_words(text: str, known: dict[str, str] | None = None, most: int = _MOST_WORDS) -> tuple[list[str], int]:
    """The words of the first command in `text`, and where they end. Only `known` variables are filled in."""
    words: list[str] = []
    end = 0
    while len(words) < most:
        space = _SPACE.match(text, end)
        if not (word := _WORD.match(text, space.end() if space else end)):
            if words and text.startswith(("'", '"'), space.end() if space else end) and words[-1].startswith("-"):
                words.append("…")  # a quote that is never closed: the value is unknown
            break
        words.append("".join(_unquoted(piece, known or {}) for piece in _PIECES.finditer(word[0])))
        end = word.end()
        if word[0][-1] in _ENDS_A_SENTENCE and word[0].strip(".:"):
            words[-1] = words[-1].rstrip(_ENDS_A_SENTENCE)
            break
    return words, end


def with_remarks(commands: Sequence[TypedCommand]) -> list[TypedCommand]:
    """Gives each the sentence that leads up to it, or the one after it that refers back. All are of one post."""
    remarked, taken = [], ""
    for index, command in enumerate(commands):
        text = command.post.typed
        since = commands[index - 1].end if index else 0
        until = commands[index + 1].start if index + 1 < len(commands) else len(text)
        before = _sentences(text[max(since, command.start - 2000) : command.start], command.post.title)
        rest_of_line, _, after = text[command.end : min(until, command.end + 500)].partition("\n")
        lead = "".join(sentence for sentence in before[-1:] if sentence != taken)
        if lead.endswith(".") and stance_of(lead) != "bad":  # "0.6.0 is fine." introduces no command
            lead = ""
        taken = "".join(_sentences(rest_of_line)[:1] or filter(_REFERS_BACK.match, _sentences(after)[:1]))
        remarked.append(replace(command, remark=taken if stance_of(taken) else lead))
        taken = taken if stance_of(taken) and not taken.endswith(":") else ""
    return remarked


def failing_first(commands: Sequence[TypedCommand], good_versions: Sequence[str]) -> list[TypedCommand]:
    """The reporter's before other people's; then one that is said to fail, before advice and one that works."""

    def rank(command: TypedCommand) -> tuple[bool, bool, bool, bool]:
        stance = command.stance(good_versions)
        return not command.post.by_reporter, stance == "good", bool(HEDGE.search(command.remark)), stance != "bad"

    return sorted(commands, key=rank)


def _in_container(command: TypedCommand) -> TypedCommand:
    """The server that `docker run` starts. vLLM's image supplies `vllm serve` itself."""
    variables: dict[str, str] = {}
    words, image = iter(command.words), ""
    for image in words:
        if not image.startswith("-"):
            break
        flag, equals, value = image.partition("=")
        if not equals and not _DOCKER_SWITCH.fullmatch(flag):
            value = next(words, "")
        if flag in ("-e", "--env"):
            variables |= _assignments([value])
    rest = list(words)
    # The image stays in the remark, since its tag may say that this is the command of a good version.
    server = replace(command, kind="server", words=rest, variables=variables, remark=f"{command.remark} {image}")
    for index, word in enumerate(rest):
        if program := _SERVER.search(word):
            in_a_script = split_words(word[program.end() :])[0]  # as in `bash -c "vllm serve ..."`
            return replace(server, words=in_a_script or rest[index + 1 :])
    starts_as_one = rest and re.match(r"--|\$|(?!/(?:usr/)?bin/)\S*/", rest[0])
    is_vllm = "vllm" in image.lower() or any(word.startswith("--") for word in rest)
    return server if starts_as_one and is_vllm else command


def _arguments(text: str, program: re.Match[str], known: dict[str, str]) -> tuple[list[str], int]:
    rest, before = text[program.end() : program.end() + _LONGEST], line_before(text, program.start())
    in_brackets = _OPEN_LIST.search(text, max(program.start() - 300, 0), program.start())
    mark = in_brackets or re.search(r"""(^ *- +["']?|["'])$""", before[-80:])
    if program.lastgroup in ("server", "flags") and mark:
        items, end = _list_items(mark[1] + program[0] + rest, _ITEM_IN_BRACKETS if in_brackets else _ITEM)
        name = re.findall(r"[\w./]+", program[0])
        if len(items) > 1 and items[: len(name)] == name:
            return items[len(name) :], program.start() - len(mark[1]) + end
    quoted = re.search(r"""(["'])(?:python[\d.]* -m )?$""", before[-30:])
    opening = quoted[1] if quoted else "`" * (len(re.findall("`+", before)) % 2)
    if opening and (closing := re.search(rf"(?<!\\){opening}", rest)):  # the whole command is in quotes
        inside = rest[: closing.start()]
        inside = inside.replace('\\"', '"') if opening == '"' else inside
        return split_words(inside, known)[0], program.end() + closing.start()
    words, end = split_words(rest, known)
    # A sentence may go on after a command. Flags that stand alone have no model among them.
    model = {"server": [], "flags": ["model"]}.get(str(program.lastgroup))
    if model is not None and (prose := split_options([*model, *words])[2]):
        words, end = split_words(rest, known, most=len(words) - len(prose))
    return words, program.end() + end


def _list_items(text: str, pattern: re.Pattern[str]) -> tuple[list[str], int]:
    words: list[str] = []
    end = 0
    while len(words) < _MOST_WORDS and (found := pattern.match(text, end)):
        item = (found["line"] or "").rstrip() or found["item"].replace('\\"', '"')
        # An item is one word, but people also write `- --dtype auto`.
        words += split_words(item)[0] if re.match(r"--[\w-]+\s", item) else [item]
        end = found.end()
    return words, end


def _unquoted(piece: re.Match[str], known: dict[str, str]) -> str:
    text = piece[str(piece.lastgroup)]
    if piece.lastgroup in ("single", "escaped"):
        return text
    text = re.sub(r'\\(["\\$`])|\\\n', r"\1", text)
    return _VARIABLE.sub(lambda name: known.get(name[1] or name[2], name[3] or name[0]), text)[:_LONGEST]


def line_before(text: str, position: int) -> str:
    return re.sub(r"\\[ \t]*\n", " ", text[max(position - 2000, 0) : position]).rpartition("\n")[2]


def _words_in_front(line: str, known: dict[str, str]) -> Iterator[str]:
    """The assignments that stand right before a program, or before what launches it."""
    for word in reversed(re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", line)):
        if assignment := re.search(r"(?<![\w-])[A-Z]\w*=.*", word, re.A):
            yield from split_words(assignment[0], known)[0][:1]
        elif not _LAUNCHER.fullmatch(word.lstrip("`")):
            return


def _assignments(words: Iterator[str] | list[str]) -> dict[str, str]:
    return {found[1]: found[2][:1000] for word in words if (found := re.fullmatch(r"(\w+)=(.*)", word, re.S | re.A))}


def _sentences(text: str, title: str = "") -> list[str]:
    lines = (line for line in text.split("\n") if line != title and not is_log_line(line))
    prose = (line for line in lines if not line.lstrip().startswith("```") and not _ASSIGNMENT.match(line))
    sentences = (sentence.lower() for line in prose for sentence in sentences_of(line))
    return [sentence for sentence in sentences if not all(map(_LAUNCHER.fullmatch, sentence.split()))]
