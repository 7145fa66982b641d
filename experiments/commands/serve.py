"""`govgym serve`."""

import ipaddress
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from govgym.experiments.commands.options import clear_errors

_FILE = click.Path(dir_okay=False, path_type=Path)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise OSError(f"Cannot listen on {host} port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option("--host", default="127.0.0.1", help="Beyond loopback, every route needs a token.")
@click.option(
    "--council",
    type=_FILE,
    default="council.db",
    envvar="GOVGYM_COUNCIL",
    show_envvar=True,
    help="The council's file.",
)
@click.option("--audit", type=_FILE, help="An audit log to record decisions in and show them from.")
@click.option(
    "--base-url",
    "base_urls",
    multiple=True,
    help="A model server, ahead of those in GOVGYM_{OPENAI,VLLM,OLLAMA}_BASE_URL. Repeatable.",
)
@click.option("--model", help="For members that name no model. By default GOVGYM_MODEL.")
@click.option("--concurrency", default=8, help="Open requests to each model server, at most.")
@click.option("--deadline", default=120.0, help="Seconds for a whole board or panel of models.")
@click.option("--max-tokens", default=2048, help="For each reply of a model.")
def serve(
    port: int, host: str, council: Path, audit: Path | None, base_urls: tuple[str], **settings: Any
) -> None:
    """Serve the page where people vote, and the oversight routes."""
    try:
        import uvicorn

        from govgym.experiments.server.app import create_app
    except ImportError as error:
        hint = "This needs the `serve` extra: pip install '.[serve]'"
        raise click.ClickException(f"{hint} ({error})") from error
    from govgym.governance.oversight import Council
    from govgym.governance.oversight.model_server import ModelServer, urls_in_environment

    council = council.expanduser()
    token = os.environ.get("GOVGYM_SERVER_TOKEN", "").strip()
    with clear_errors(), _listen(host.strip().strip("[]"), port) as listener:
        if click.get_current_context().get_parameter_source("council") != ParameterSource.DEFAULT:
            Council(council)  # A file that was named must be there.
        address, port = listener.getsockname()[:2]
        exposed = not ipaddress.ip_address(address).is_loopback
        urls = [*base_urls, *urls_in_environment()]
        servers = [ModelServer.configured(url, **settings) for url in urls]
        app = create_app(council, audit, servers, exposed=exposed, token=token)

        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        click.echo(f"Serving {url} (API docs at /docs). Ctrl-C stops.")
        click.echo(f"Council: {council if council.exists() else 'none yet'}")
        click.echo(f"Models: {', '.join(server.base_url for server in servers) or 'none'}")
        if exposed or token:
            click.echo("Every route needs a token. This is plain HTTP: put TLS in front of it.")
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


COMMANDS = [serve]
