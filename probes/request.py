# --- probe
# summary: A request to the server of --serve fails, or its reply isn't as expected.
# project: vllm
# client: true
# params:
#   body: {default: "", help: "JSON; its model is filled in if absent. Empty for a short completion"}
#   path: {default: "", help: "By default chat if the body has messages, else completions. With no body, a GET"}
#   stream: {default: "", help: "true or false; by default as the body says"}
#   requests: {default: "", help: "How often to send it; by default once for each of concurrency"}
#   concurrency: {default: 1, help: Requests in flight at once}
#   status: {default: "", help: "The HTTP status to expect; by default any success"}
#   match: {default: "", help: "A regular expression that each reply, or the text that it generated, must match"}
#   reject: {default: "", help: One that neither may match}
# ---
import re

import probekit

SHORT_COMPLETION = {"prompt": "The capital of France is", "max_tokens": 16, "temperature": 0}


def read_pattern(params: probekit.Params, name: str) -> re.Pattern[str] | None:
    try:
        return re.compile(params.text(name), re.M) if params.text(name) else None
    except re.error as error:
        probekit.mistake(f"{name} isn't a regular expression: {error}")


def test(params: probekit.Params) -> str:
    body = probekit.read_body(params)
    match, reject = read_pattern(params, "match"), read_pattern(params, "reject")
    if body is None and not params.text("path"):
        body = dict(SHORT_COMPLETION)
    path = probekit.read_path(params, body)
    concurrency = params.count("concurrency")
    requests = params.count("requests") if params.text("requests") else concurrency
    status = params.count("status") if params.text("status") else None
    server = probekit.served()
    if body is not None:
        body.setdefault("model", server.model)
        if params.text("stream"):
            body["stream"] = params.flag("stream")
    shown: list[probekit.Reply] = []

    def check(reply: probekit.Reply) -> None:
        forms = [reply.text, reply.body] if reply.texts else [reply.body]
        wrong = None
        if status is not None and reply.status != status:
            wrong = f"the reply has HTTP status {reply.status}, not {status}"
        elif match and not any(map(match.search, forms)):
            wrong = f"the reply doesn't match '{match.pattern}'"
        elif reject and any(map(reject.search, forms)):
            wrong = f"the reply matches '{reject.pattern}'"
        if wrong or reply.error or not shown:
            shown.append(reply)
            print(f"HTTP {reply.status}: {reply.body[:20_000]}", flush=True)
        if not (status is not None and status >= 300 and reply.status == status):
            server.require_ok(reply)
        if wrong:
            probekit.bad(wrong)

    server.send(path, [body] * requests, concurrency=concurrency, check=check)
    return f"{path} answered {requests} of {requests} as expected, {concurrency} at a time"


if __name__ == "__main__":
    probekit.run(test)
