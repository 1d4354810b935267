"""The demo from start to end."""

from toolsluice.demo import page
from toolsluice.demo.script import SCRIPTED
from toolsluice.demo.stage import set_up

_SETTING = (
    "An order assistant has four tools, a SQLite database and a mail server on this machine. "
    "Each call is made twice, on two temporary copies of the shop: once with no gate, and once through it."
)


def scripted() -> None:
    page.heading("toolsluice: a model proposes a call, and the gate decides")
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
