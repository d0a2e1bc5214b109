"""The `regretlab` command. Each subcommand imports only the modules that it needs."""

import argparse
import os
import signal
import sqlite3
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

from framework.core.errors import RegretlabError, format_error
from framework.core.system.garbage_collection import reduce_gc_frequency
from framework.core.system.redaction import redact_secrets
from framework.core.system.signal_watchdog import kill_if_unresponsive

_URI_HELP = "default: MLFLOW_TRACKING_URI, or mlflow.db in the working directory"


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    received_signals = _install_signal_handlers()
    reduce_gc_frequency()
    try:
        with kill_if_unresponsive():
            if arguments[:1] == ["launch"]:
                _run_launch(arguments[1:])
            else:
                flags = _create_parser().parse_args(arguments)
                flags.command(flags)
    except (KeyboardInterrupt, Exception) as error:
        if received_signals:  # a library may have turned the interrupt into an error of its own
            _exit_interrupted(128 + received_signals[0])
        is_expected = isinstance(error, RegretlabError | OSError | sqlite3.OperationalError)
        if not is_expected or os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        sys.exit(f"Error: {format_error(error)}")


def _exit_interrupted(status: int) -> NoReturn:
    from framework.core.system.cancellation import has_abandoned_thread

    if has_abandoned_thread():  # a normal exit would unload the native libraries that it is running in
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _install_signal_handlers() -> list[int]:
    """Make each termination signal raise `KeyboardInterrupt`. Return the list that records the signals."""
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        received_signals.append(signal_number)
        # An import can swallow the exception with the import lock held, so SIGALRM retries after 20 ms.
        if any(
            "importlib._bootstrap" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)
        ):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
        else:
            raise KeyboardInterrupt

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        if (
            signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN
        ):  # nohup ignores SIGHUP
            signal.signal(signal_number, handle_signal)
    return received_signals


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="regretlab", suggest_on_error=True, description="Experiments on bandits, MDPs and tree search."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("launch", help="run an experiment: +exp=NAME [overrides]; -m for a sweep")
    commands.add_parser(
        "list", help="experiments, environments and agents, with their defaults"
    ).set_defaults(command=_run_list)
    report = commands.add_parser(
        "report", help="rebuild a result's tables and figures; log it if that had failed"
    )
    report.add_argument("directory", type=Path, help="the directory of a result or a sweep")
    report.add_argument("--tracking-uri", help="log it to this MLflow store")
    report.set_defaults(command=_run_report)
    compare = commands.add_parser("compare", help="one table and figure for many results")
    compare.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="result directories, a sweep, or an MLflow experiment"
    )
    compare.add_argument(
        "--output", type=Path, help="default: the sweep's directory, or a new one under outputs/"
    )
    compare.add_argument("--tracking-uri", help=_URI_HELP)
    compare.set_defaults(command=_run_compare)
    play = commands.add_parser("play", help="play against an agent, and see its evaluation of each move")
    play.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="env=, agents=[NAME], position=, seed= and their parameters",
    )
    play.add_argument("--second", action="store_true", help="let the agent be the first player")
    play.set_defaults(command=_run_play)
    ui = commands.add_parser("ui", help="serve MLflow's UI for the working directory's runs, on loopback")
    ui.add_argument("--port", type=int, help="default: 5000, or the next free port")
    ui.add_argument("--tracking-uri", help=_URI_HELP)
    ui.set_defaults(command=_run_ui)
    return parser


def _run_launch(arguments: list[str]) -> None:
    import shlex

    from framework.config.command_line import parse_arguments, print_requested_info

    flags, composer = parse_arguments(arguments)
    if print_requested_info(flags, composer):
        return
    from framework.app.request import LaunchRequest, run_single
    from framework.app.sweep import run_sweep

    request = LaunchRequest(
        composer, flags.overrides, shlex.join(["regretlab", "launch", *map(redact_secrets, arguments)])
    )
    is_sweep = flags.multirun or composer.get_configured_sweep(flags.overrides).is_multirun
    (run_sweep if is_sweep else run_single)(request)


def _run_list(flags: argparse.Namespace) -> None:
    from framework.config.listing import build_listing
    from framework.reporting.terminal import show_listing

    show_listing(build_listing())


def _run_report(flags: argparse.Namespace) -> None:
    from framework.app.report import rebuild_report

    rebuild_report(flags.directory, flags.tracking_uri)


def _run_compare(flags: argparse.Namespace) -> None:
    from framework.app.report import compare
    from framework.reporting.terminal import show_comparison
    from framework.results.comparison import write_comparison
    from framework.results.directory import create_output_directory

    comparison = compare(*flags.sources, tracking=flags.tracking_uri)
    directory = flags.output or comparison.folder or create_output_directory("comparison")
    write_comparison(comparison, directory)
    show_comparison(comparison)
    print(f"\nTable and figure: {directory}")


def _run_play(flags: argparse.Namespace) -> None:
    from framework.app.interactive_play import play

    play(flags.overrides, human_player=int(flags.second))


def _run_ui(flags: argparse.Namespace) -> None:
    from framework.tracking.store import resolve_tracking_uri
    from framework.tracking.ui import serve_ui

    serve_ui(resolve_tracking_uri(flags.tracking_uri), flags.port)
