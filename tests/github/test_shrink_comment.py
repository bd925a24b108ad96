"""`/bisect shrink` posts the line and the cures of the issue's last search."""

from dataclasses import replace

from bisectbot.bot import actions
from bisectbot.bot.events import read_event
from support.shrinking import Lab, needs_experts_and_lora


def test_it_needs_a_search(scene, github):
    assert scene.handle("/bisect shrink").action == "mistake"
    assert "none to shrink" in github.said()[-1]


def test_it_posts_a_line_for_vllm_alone_and_the_cures(scene, github, tmp_path):
    lab = Lab(tmp_path)
    scene.repo = lab.repo
    scene.configure(models=["org/model"], more=f"env: {{HF_HUB_CACHE: {tmp_path / 'hub'}}}")
    snapshot = tmp_path / "hub" / "models--org--model" / "snapshots" / "1"
    snapshot.parent.mkdir(parents=True)
    lab.model.rename(snapshot)

    def handle(text):
        bot = scene.bot()
        context = replace(bot.context, open_executor=lab.context(needs_experts_and_lora).open_executor)
        return actions.handle(replace(bot, context=context), read_event(scene.comment(text)).trigger())

    handle(f'/bisect good={lab.repo[4]} bad={lab.repo[5]} serve="org/model --seed 1 --enable-lora"')
    assert handle("/bisect shrink").action == "shrink"

    comment = github.said()[-1]
    assert comment.startswith("### A smaller reproduction")
    (server,) = [line for line in comment.splitlines() if line.startswith("vllm serve")]
    assert "--enable-lora" in server and '"num_hidden_layers": 4' in server and "--seed" not in server
    assert "- `without --enable-lora`" in comment and "BISECTBOT" not in comment
