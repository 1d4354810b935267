"""`toolsluice demo`."""

import click

from toolsluice.cli.chat import endpoint_options


@click.command()
@click.option("--model", "name", metavar="NAME", help="Use this real model, not the script.")
@endpoint_options
def demo(name: str | None, **endpoint: str | None) -> None:
    """Run an order assistant with and without the gate."""
    from toolsluice.chat import open_model
    from toolsluice.demo import shows

    if name is not None:
        shows.with_model(open_model(name, **endpoint), name)
    elif any(endpoint.values()):
        raise click.UsageError("Name the model too, with --model.")
    else:
        shows.scripted()
