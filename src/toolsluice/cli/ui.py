"""`toolsluice ui`: the inbox in a browser."""

import os
import secrets
import socket

import click

from toolsluice.cli.options import app_option, open_gate, policy_option
from toolsluice.errors import GateError
from toolsluice.store.store import store_url

ADDRESS = "127.0.0.1"


@click.command()
@policy_option
@app_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, help="Default: 8765. 0 takes a free one."
)
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="A proxy's name for the inbox.")
@click.option("--no-link", is_flag=True, help="Print no login link: only users with a token can log in.")
def ui(policy_file: str | None, app: str | None, port: int, hosts: tuple[str, ...], no_link: bool) -> None:
    """Answer requests in a browser, and send webhooks."""
    import uvicorn

    from toolsluice.web import inbox_app, start_webhooks
    from toolsluice.web.guard import LOOPBACK

    token = None if no_link else secrets.token_urlsafe(24)
    with open_gate(policy_file, app) as gate:
        if app is None and store_url(gate.policy.store) == "memory":
            raise GateError('The store is "memory", so no agent\'s request could reach this inbox.')
        inbox = inbox_app(gate, operator_token=token, hosts=(*LOOPBACK, *hosts))
        with _listen(port) as listener, start_webhooks(gate):
            # After the #, the token reaches no log and no Referer.
            page = f"login#token={token}" if token else ""
            click.echo(f"Inbox: http://{ADDRESS}:{listener.getsockname()[1]}/{page}")
            config = uvicorn.Config(inbox, log_level="warning", ws="none", timeout_graceful_shutdown=5)
            try:
                uvicorn.Server(config).run([listener])
            except KeyboardInterrupt:  # the usual way to stop it
                return


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise GateError(f"Cannot listen on {ADDRESS}:{port}: {cause}. Choose another with --port.") from None
