"""The commands. Each one's parameters are the keywords of the library function that it calls."""

import os
import signal
import sys
import warnings

import typer

from edgedet.cli import compare, data, engines, models, offer, profile, report

app = typer.Typer(
    help="Find out which object detector to ship on this machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

app.command()(compare.compare)
app.command()(models.train)
app.command()(models.export)
app.command("import")(models.import_model)
app.command()(engines.build_engine)
app.command()(profile.profile)
app.command()(report.report)
app.command()(engines.predict)
app.command()(data.data)
app.command("list")(offer.list_parts)
app.command()(offer.doctor)


def main() -> None:
    # We report unreadable images and videos ourselves, with their names.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # A class name may hold characters that the console's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # So that `docker stop` and `timeout` clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="edgedet")
