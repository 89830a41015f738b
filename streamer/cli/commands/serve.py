"""`streamer serve`."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.context import await_stop, connect, port_option, stop_on_signals
from streamer.cli.logs import FormatOption, LevelOption, LogFormat, LogLevel, start_logging
from streamer.errors import StreamerError

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[
        str, typer.Option("--host", envvar="STREAMER_WEB_HOST", metavar="HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[int, port_option("STREAMER_WEB_PORT", "The port to listen on.")] = 8080,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the token [else STREAMER_API_TOKEN].")
    ] = None,
    operator_token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Holds the token that may steer and repair [else STREAMER_OPERATOR_TOKEN]."),
    ] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Let anyone who reaches it read, on any address.")
    ] = False,
    oidc_issuer: Annotated[
        str | None, typer.Option(metavar="URL", help="Let people sign in through this OpenID Connect provider.")
    ] = None,
    oidc_client_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The client's id. Its secret is STREAMER_OIDC_CLIENT_SECRET."),
    ] = None,
    viewers: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help="Its members may read. Repeatable.")
    ] = None,
    operators: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP[:PROJECT]", help="Its members may change all, or one project. Repeatable."),
    ] = None,
    oidc_groups_claim: Annotated[
        str | None, typer.Option(metavar="NAME", help="The claim that lists a person's groups [groups].")
    ] = None,
    oidc_scopes: Annotated[
        str | None, typer.Option(metavar="SCOPES", help="To ask for, with spaces between [profile email groups].")
    ] = None,
    log_format: FormatOption = LogFormat.text,
    log_level: LevelOption = LogLevel.info,
) -> None:
    """Serve the web UI and the HTTP API.

    Publishing over HTTP needs a token. Listening beyond loopback needs a token, a provider or anonymous reading.
    Steering and repairing need the operator token, or a person in one of the operators' groups.
    With a provider, STREAMER_WEB_URL is the address at which browsers find this server.
    It serves /healthz and /readyz, and stops cleanly on SIGTERM.

    \b
    Examples:
      streamer serve
      streamer serve --host 0.0.0.0 --token-file /run/secrets/token
      streamer serve --oidc-issuer https://id.example.com --oidc-client-id streamer --operators data
    """
    stop = stop_on_signals()
    from streamer.web import MISSING_EXTRA, is_installed
    from streamer.web.access import OPERATOR_TOKEN_VARIABLE, Access, read_token
    from streamer.web.oidc.settings import read_settings

    access = Access(
        host,
        read_token(token_file),
        allow_anonymous,
        read_token(operator_token_file, OPERATOR_TOKEN_VARIABLE),
        token_file=token_file,
        operator_token_file=operator_token_file,
        oidc=read_settings(oidc_issuer, oidc_client_id, viewers or (), operators or (), oidc_groups_claim, oidc_scopes),
    )
    if not is_installed():
        raise StreamerError(MISSING_EXTRA)
    from streamer.web.server import serving

    start_logging(log_format, log_level)
    with serving(connect(context), access, port):
        await_stop(stop)
