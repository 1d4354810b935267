"""The `toolsluice` command."""


def main() -> None:
    from toolsluice.cli.main import cli

    cli(prog_name="toolsluice")


if __name__ == "__main__":
    main()
