import io
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from bot.model.errors import UserError

F = TypeVar("F", bound=Callable[..., object])

ERROR = 2
_HELP = {"help_option_names": ["-h", "--help"]}
_SMART_DASH = re.compile(r"^[‐-―−]-?(?=([a-zA-Z]+))")


def run(command: click.Command, name: str, arguments: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that has no ✔
    try:
        return command.main([*map(_with_plain_dashes, arguments)], name, standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
    except UserError as error:
        from bot.cli.terminal import printable

        click.echo(f"{name}: {printable(str(error))}", err=True)
    except click.Abort:
        return 130
    except Exception:  # Python would exit with 1, which here means "something is stuck"
        traceback.print_exc()
    return ERROR


def _with_plain_dashes(argument: str) -> str:
    """Editors and chat turn "-A" and "--from" into typographic dashes."""
    return _SMART_DASH.sub(lambda match: "-" if len(match[1]) == 1 else "--", argument.strip())


def _output(*formats: str) -> Callable[[F], F]:
    choice = click.Choice(formats, case_sensitive=False)
    return click.option(
        "-o", "--output", type=choice, default="text", help="The form of the answer."
    )


def _cluster_options(command: F) -> F:
    context = click.option("--context", metavar="NAME", help="A context of your kubeconfig.")
    recorded = click.option(
        "--from",
        "recordings",
        metavar="FILE",
        multiple=True,
        help="Read a bundle or a dump: a file, a folder or an archive; - is standard input.",
    )
    return context(recorded(command))


@click.group(context_settings=_HELP)
@click.version_option(package_name="pending-bot")
def pending_bot() -> None:
    """Says why pods are Pending, and what will get them running."""


@pending_bot.command(context_settings=_HELP)
@click.argument("targets", metavar="[NAME]...", nargs=-1)
@click.option("-n", "--namespace", "flagged", metavar="NS", multiple=True, help="A namespace.")
@click.option("-A", "--all-namespaces", "everywhere", is_flag=True, help="Every namespace.")
@_cluster_options
@_output("text", "json", "slack")
def explain(
    targets: tuple[str, ...],
    flagged: tuple[str, ...],
    everywhere: bool,
    context: str | None,
    recordings: tuple[str, ...],
    output: str,
) -> int:
    """Explain the stuck pods of a namespace, a workload or a pod.

    Exits 0 when nothing is stuck, 1 when something is, and 2 on an error.
    """
    from bot.cli.explain import explain_stuck
    from bot.cli.source import SnapshotSource

    return explain_stuck(SnapshotSource(context, recordings), targets, everywhere, output, flagged)


@pending_bot.command()
@click.option(
    "-f",
    "--filename",
    "files",
    metavar="FILE",
    multiple=True,
    help="Manifests, or a folder of them; - is standard input.",
)
@click.option(
    "--without",
    metavar="NODE|LABEL=VALUE",
    multiple=True,
    help="In place of -f: what would be stuck if these nodes were drained or lost.",
)
@click.option("--strict", is_flag=True, help="Also fail on what is unchecked or needs a new node.")
@click.option(
    "--server-dry-run/--no-server-dry-run",
    "dry_run",
    default=True,
    help="Put a pod of each workload through the API server's admission. It stores nothing.",
)
@click.option("-n", "--namespace", metavar="NS", help="For manifests that name none.")
@_cluster_options
@_output("text", "json", "markdown")
def check(
    files: tuple[str, ...],
    without: tuple[str, ...],
    strict: bool,
    dry_run: bool,
    namespace: str | None,
    context: str | None,
    recordings: tuple[str, ...],
    output: str,
) -> int:
    """Say whether manifests would schedule now, or pods would after a drain. It changes nothing.

    Exits 0 when all would, 1 when one would not, may not or cannot be checked, and 2 on an error.
    """
    from bot.cli.check.command import check_drain, check_manifests
    from bot.cli.source import SnapshotSource

    if bool(files) == bool(without):
        raise UserError("Give either -f with manifests, or --without with nodes.")
    source = SnapshotSource(context, recordings)
    if without and namespace:
        raise UserError("A drain takes the pods of every namespace: leave out -n.")
    if without:
        return check_drain(source, without, output, strict)
    return check_manifests(source, files, namespace, output, strict, dry_run)


@pending_bot.command(context_settings=_HELP)
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    metavar="NS",
    multiple=True,
    help="What to read if you may not list pods in every namespace.",
)
@_cluster_options
def bundle(namespaces: tuple[str, ...], context: str | None, recordings: tuple[str, ...]) -> None:
    """Write the cluster to standard output, as one file for `explain --from`.

    It has only the fields that the bot reads: no env, args or Secret.
    """
    from bot.cli.bundle import write_bundle
    from bot.cli.source import SnapshotSource

    write_bundle(SnapshotSource(context, recordings), namespaces)


@pending_bot.command()
@click.argument("words", metavar="[MESSAGE]", nargs=-1)
@_output("text", "json")
def parse(words: tuple[str, ...], output: str) -> None:
    """Explain one scheduler message, from standard input when it is left out."""
    from bot.cli.parse import explain_message

    explain_message(words, output)


@pending_bot.command(context_settings=_HELP)
@click.argument("pools", metavar="[POOL]...", nargs=-1)
@_cluster_options
@_output("text", "json")
def capacity(
    pools: tuple[str, ...], context: str | None, recordings: tuple[str, ...], output: str
) -> None:
    """Show the room in each node pool, who holds it, and what waits for it."""
    from bot.cli.capacity import print_capacity
    from bot.cli.source import SnapshotSource

    print_capacity(SnapshotSource(context, recordings), pools, output)


@pending_bot.command(context_settings=_HELP)
@click.argument("words", metavar="[PERIOD]", nargs=-1)
@_output("text", "json")
def report(words: tuple[str, ...], output: str) -> None:
    """Show the time that workloads were stuck in the last 7d, or another period.

    It reads the bot's history, from where PENDING_BOT_STATE says.
    """
    from bot.cli.report import print_report

    print_report(words, output)


@pending_bot.command(context_settings=_HELP)
@click.argument("words", metavar="[NAME]... [PERIOD]", nargs=-1)
@click.option("-n", "--namespace", "namespaces", metavar="NS", multiple=True, help="A namespace.")
@_output("text", "json")
def history(words: tuple[str, ...], namespaces: tuple[str, ...], output: str) -> None:
    """Show a workload's past and present issues, or the incidents of a period such as 12h.

    It reads the bot's history, from where PENDING_BOT_STATE says.
    """
    from bot.cli.report import print_history

    print_history(words, namespaces, output)


@pending_bot.command()
def serve() -> None:
    """Run the bot."""
    from bot.app.serve import serve
    from bot.config import load_settings

    serve(load_settings())


@pending_bot.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
def demo(port: int) -> None:
    """Run the bot on a recorded cluster and a local stand-in Slack."""
    from importlib.resources import files

    from bot.app.demo import run_demo
    from bot.cli.explain import explain_stuck
    from bot.cli.source import SnapshotSource

    click.secho("/pending shop\n", bold=True)
    recording = str(files("bot.demo") / "cluster.json")
    explain_stuck(SnapshotSource(None, (recording,)), ("shop",), everywhere=False, output="text")
    click.echo()
    run_demo(port, click.echo)


@pending_bot.command()
def doctor() -> int:
    """Check the settings, tokens, scopes, channels, rights and store.

    Exits 1 when something is broken.
    """
    from bot.app.doctor import Grade, run_checks
    from bot.cli.terminal import printable

    marks = {Grade.GOOD: ("✔", "green"), Grade.LIMITED: ("!", "yellow"), Grade.BROKEN: ("✘", "red")}
    grades = set()
    for subject, grade, text in run_checks():
        mark, colour = marks[grade]
        click.echo(f"{click.style(f'{mark} {subject}:', colour)} {printable(text)}")
        grades.add(grade)
    return 1 if Grade.BROKEN in grades else 0
