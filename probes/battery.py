# --- probe
# summary: What `compare` asks of a server. Under the name `auto`, a search follows whatever got worst.
# project: vllm
# client: true
# timing: true
# untimed:
#   part: [completion, chat, stream, chat_stream, text, answers, recall, acceptance, logprobs, decoding,
#          pictures, structured, named_tool, auto_tool]
# params:
#   part: {default: "", help: "Parts between commas, such as stream or load; by default all. One alone is a test"}
#   body: {default: "", help: "A request of your own, as JSON; its model is filled in if absent"}
#   path: {default: "", help: "Where to send it; by default chat if the body has messages, else completions"}
#   input_len: {default: "", help: "A load of your own: tokens in each prompt"}
#   output_len: {default: "", help: Tokens generated after each}
#   concurrency: {default: "", help: "Requests in flight at once, of your load and of your request"}
#   seconds: {default: 2, help: "How long each timed part goes on, after its three rounds at least"}
# ---
from probekit.battery.run import run_battery

import probekit

if __name__ == "__main__":
    probekit.run(run_battery)
