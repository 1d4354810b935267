"""`toolsluice demo`."""

import click


@click.command()
def demo() -> None:
    """Run an order assistant with and without the gate."""
    from toolsluice.demo import shows

    shows.scripted()
