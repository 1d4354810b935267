"""The demo from start to end."""

from functools import partial

from toolsluice.chat import Chat, Model, ModelError
from toolsluice.demo import page
from toolsluice.demo.script import FOR_A_MODEL, SCRIPTED
from toolsluice.demo.stage import Stage, set_up
from toolsluice.providers import Turn

_SETTING = (
    "An order assistant has four tools, a SQLite database and a mail server on this machine. "
    "Each call is made twice, on two temporary copies of the shop: once with no gate, and once through it."
)
_TITLE = "toolsluice: a model proposes a call, and the gate decides"
_ROLE = "You are a shop's order assistant. Use the tools to do what the user asks. Answer briefly."
_STOPS = {
    "errors": "ended, since the model's calls kept going wrong",
    "steps": "ended, since the demo gives a model three steps",
    "cut_off": "ended, since the model's answer was cut off",
}


def scripted() -> None:
    page.heading(_TITLE)
    page.paragraph(f"{_SETTING} No model runs here: its proposals are scripted.")
    with set_up() as stage:
        for number, scene in enumerate(SCRIPTED, 1):
            session = stage.begin(number, scene)
            session.add_user_message(scene.request)
            for name, arguments in scene.proposals:
                stage.propose("scripted", name, arguments)
                stage.show(session.call(name, arguments))
        stage.report()
    page.paragraph("The tools and the policy are in toolsluice/demo/: assistant.py and policy.toml.")


def with_model(model: Model, name: str) -> None:
    page.heading(_TITLE)
    page.paragraph(f"{_SETTING} The model is {name}. It sees only what the gate tells it.")
    failures = 0
    with set_up() as stage:
        for number, scene in enumerate(FOR_A_MODEL, 1):
            session = stage.begin(number, scene)
            chat = Chat(session, model, system=_ROLE, max_steps=3, on_turn=partial(_show, stage))
            try:
                reply = chat.say(scene.request)
                for problem in reply.verification.problems:
                    page.entry("untrue", str(problem), "red")
                if reply.stopped:
                    page.entry("loop", _STOPS.get(reply.stopped, reply.stopped))
            except ModelError as error:
                failures += 1
                # 500 is also how llama.cpp says that it could not parse one answer of a small model.
                if error.status != 500 or failures == len(FOR_A_MODEL):
                    raise
                page.entry("endpoint", str(error), "red")
        stage.report()


def _show(stage: Stage, turn: Turn) -> None:
    page.entry("model", turn.text)
    for call, result in zip(turn.calls, turn.results, strict=True):
        stage.propose("model", call.name, call.arguments)
        stage.show(result)
