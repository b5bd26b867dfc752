import sys
from itertools import chain

import click

from benchmarks import machine, table_a, table_b, table_c, table_d, table_e


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice([*"ABCDE"], case_sensitive=False))
@click.option("--churn-seconds", type=click.IntRange(1), default=300, show_default=True)
def main(tables, churn_seconds):
    """Measures every table, or those named. Exits 1 if a target is missed."""
    missed = False
    for name, title, figures in (
        ("A", f"A real control plane: {table_a.SIZE}", table_a.measure()),
        ("B", f"A replay: {table_b.SIZE}", table_b.measure(churn_seconds)),
        ("C", f"Short-lived pods in a replay: {table_c.SIZE}", table_c.measure()),
        ("D", f"Other views, with {table_d.PAST_ISSUES:,} past issues", table_d.measure()),
        (
            "E",
            "Pools, queues and devices, and check, in a replay of A's cluster",
            table_e.measure(),
        ),
    ):
        if name in tables or not tables:
            click.echo(f"{name}. {title}")
            for figure in chain(machine.measure(), figures):
                click.echo(figure)
                missed |= figure.missed
    sys.exit(missed)


main()
