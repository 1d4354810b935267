"""The `toolsluice` command."""

import sys


def main() -> None:
    words = sys.argv[1:]
    if words[:2] in (["hook", "claude-code"], ["hook", "opencode"]) and not {"-h", "--help"} & {*words}:
        hook(words[1], words[2:])
    from toolsluice.cli.main import cli

    cli(prog_name="toolsluice")


def hook(host: str, words: list[str]) -> None:
    """Starts for every tool call, so it goes without click. To a host, only the status 2 means "stop"."""
    try:
        from toolsluice.hooks.watchdog import watch

        watch(host, words)
    except BaseException as error:
        print(f"toolsluice: the hook could not run: {error!r}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
