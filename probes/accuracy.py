# --- probe
# summary: The model behind --serve scores lower on an lm-eval task. Prints score, for --metric.
# project: vllm
# client: true
# packages: [lm-eval==0.4.13]
# metric: score
# params:
#   task: {default: gsm8k, help: An lm-eval task or group}
#   limit: {default: 250, help: "Questions to ask, from the first; empty for all"}
#   num_fewshot: {default: "", help: "Solved examples in each prompt; by default the task's own number"}
#   concurrency: {default: 32, help: Requests in flight at once}
#   chat: {default: "false", help: "Ask through the chat endpoint, with the model's template"}
#   score: {default: "", help: "lm-eval's name for it, such as exact_match,flexible-extract; by default the first"}
#   include_path: {default: "", help: The absolute path of a folder with tasks of your own}
# ---
import json
import os
from pathlib import Path
from typing import Any

from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.tasks import TaskManager

import probekit

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
USUAL_MAX_TOKENS = 256
MOST_STOP_STRINGS = 4  # newer servers refuse more


def stop_strings(settings: dict[str, Any]) -> list[str]:
    until = settings.get("until") or []
    return [text for text in ([until] if isinstance(until, str) else until) if text]


def cut_at_the_first(stops: list[str], text: str) -> str:
    """As the server would, if it had been given them all."""
    return text[: min((text.index(stop) for stop in stops if stop in text), default=len(text))]


class ServedModel(LM):
    """lm-eval's own client needs a copy of the tokenizer, and retries a failure. This one asks the server."""

    tokenizer_name = "served"

    def __init__(self, concurrency: int, chat: bool) -> None:
        super().__init__()
        self.server, self.concurrency, self.chat, self.asked = probekit.served(), concurrency, chat, False

    def send(self, path: str, bodies: list[dict[str, Any]]) -> list[probekit.Reply]:
        self.asked = True
        named = [{"model": self.server.model, **body} for body in bodies]
        return self.server.send(path, named, concurrency=self.concurrency)

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        return json.dumps(chat_history)  # The server applies the template.

    def generate_until(self, requests: list[Any]) -> list[str]:
        bodies = [
            {
                **({"messages": json.loads(prompt)} if self.chat else {"prompt": prompt}),
                "stop": stop_strings(settings)[:MOST_STOP_STRINGS],
                "max_tokens": settings.get("max_gen_toks", settings.get("max_tokens", USUAL_MAX_TOKENS)),
                "temperature": settings.get("temperature", 0),
                "seed": 0,
            }
            for prompt, settings in (request.args for request in requests)
        ]
        replies = self.send(CHAT if self.chat else COMPLETIONS, bodies)
        stops = [stop_strings(request.args[1]) for request in requests]
        return [cut_at_the_first(own, reply.text) for own, reply in zip(stops, replies, strict=True)]

    def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
        if self.chat:
            probekit.mistake("this task compares likelihoods, which the chat endpoint doesn't give: leave chat off")
        pairs = [request.args for request in requests]
        contexts = self.send("/tokenize", [{"prompt": context.rstrip()} for context, _ in pairs])
        scored = {"max_tokens": 1, "temperature": 0, "echo": True, "logprobs": 1}
        wholes = self.send(COMPLETIONS, [{"prompt": context + answer, **scored} for context, answer in pairs])
        results = []
        for context, whole in zip(contexts, wholes, strict=True):
            answer = slice(max(context.json["count"], 1), -1)  # The last token is the one that was generated.
            logprobs = whole.json["choices"][0]["logprobs"]
            own, best = logprobs["token_logprobs"][answer], logprobs["top_logprobs"][answer]
            results.append((sum(own), all(one >= max(top.values()) for one, top in zip(own, best, strict=True))))
        return results

    def loglikelihood_rolling(self, requests: list[Any]) -> list[float]:
        probekit.mistake("this task measures perplexity over whole documents, which the probe can't do")


def test(params: probekit.Params) -> str:
    task, folder, shots = params.text("task"), params.text("include_path"), params.text("num_fewshot")
    if folder and not (Path(folder).is_absolute() and Path(folder).is_dir()):
        probekit.mistake(f"include_path must be the absolute path of a folder, not {folder!r}")
    os.chdir(folder or ".")  # A task of one's own names its data from there.
    if shots and not shots.isdecimal():
        probekit.mistake(f"num_fewshot must be a whole number, not {shots!r}")
    # Reading lm-eval's thousands of tasks takes longer than a small task does.
    tasks = TaskManager(include_path=folder, include_defaults=False) if folder else None
    if tasks is None or task not in tasks.all_tasks:
        tasks = TaskManager(include_path=folder or None)
    if task not in tasks.all_tasks:
        probekit.mistake(f"lm-eval has no task {task!r}")
    model = ServedModel(params.count("concurrency"), params.flag("chat"))
    try:
        results = simple_evaluate(
            model,
            tasks=[task],
            task_manager=tasks,
            limit=params.count("limit") if params.text("limit") else None,
            num_fewshot=int(shots) if shots else None,
            apply_chat_template=model.chat,
            bootstrap_iters=0,
            log_samples=False,
        )["results"][task]
    except Exception as error:
        if not model.asked:
            probekit.fault(f"lm-eval couldn't load the task {task}: {type(error).__name__}: {error}")
        raise

    scores = {name: value for name, value in results.items() if "," in name and "_stderr" not in name}
    wanted = params.text("score")
    chosen = next((name for name in scores if wanted in ("", name, name.partition(",")[0])), None)
    if chosen is None:
        probekit.mistake(f"{task} has no score {wanted!r}; it has {', '.join(scores)}")
    print(f"score: {scores[chosen]:.6f}")
    return f"{task} was scored by {chosen}"


if __name__ == "__main__":
    probekit.run(test)
