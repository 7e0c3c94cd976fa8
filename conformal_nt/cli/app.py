"""The commands that run a job and write a run folder."""

from pathlib import Path
from typing import Annotated, Any

import typer

import conformal_nt
from conformal_nt.cli import broker, data, paper
from conformal_nt.cli.options import Bars, BriefHelp, Out, with_options
from conformal_nt.errors import RunError
from conformal_nt.settings.run import RISK_OPTIONS, IntervalOptions, Settings, SizingOptions

Predictions = Annotated[str, typer.Argument(help="A table of predictions, or a run log.", show_default=False)]
Weights = Annotated[str, typer.Argument(help="Weights by date and symbol, long or wide.", show_default=False)]
OptionalBars = Annotated[str | None, typer.Option("--bars", help="Daily bars, for volatility and outcomes.")]

app = typer.Typer(
    help="Size top-K portfolios in NautilusTrader from online conformal prediction intervals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(paper.app, name="paper")
app.add_typer(broker.app, name="broker")
app.add_typer(data.app, name="data")


@app.command(cls=BriefHelp)
@with_options(Settings)
def demo(out: Out = Path("demo-run"), *, options: dict[str, Any]) -> None:
    """Compare the sizers on 20 real stocks, with no files and no network."""
    _run("demo", out=out, **_checked(options))


@app.command(cls=BriefHelp)
@with_options(Settings)
def compare(bars: Bars, out: Out = None, *, options: dict[str, Any]) -> None:
    """Backtest each sizer in the engine, and test whether any is better."""
    _run("compare", bars, out=out, **_checked(options))


@app.command(cls=BriefHelp)
@with_options(IntervalOptions)
def calibrate(predictions: Predictions, out: Out = None, bars: OptionalBars = None, *, options: dict[str, Any]) -> None:
    """Put intervals on your predictions, and show where they hold."""
    _run("calibrate", bars=bars, out=out, **_checked(options | {"predictions": predictions}))


@app.command(cls=BriefHelp)
@with_options(SizingOptions)
def study(predictions: Predictions, out: Out = None, bars: OptionalBars = None, *, options: dict[str, Any]) -> None:
    """Compare the sizers on your predictions' labels, with no engine."""
    _run("study", bars=bars, out=out, **_checked(options | {"predictions": predictions}))


@app.command(cls=BriefHelp)
@with_options(Settings, without=set(Settings.option_names()) - set(RISK_OPTIONS))
def risk(weights: Weights, bars: OptionalBars = None, out: Out = None, *, options: dict[str, Any]) -> None:
    """Bound the next session's loss of any book, and test the bound."""
    if bars is None:
        raise conformal_nt.InputError("--bars FILE is needed, on the command line or in the config file")
    _run("risk", weights, bars, out=out, **_checked(options))


@app.command()
def sweep(
    grid: Annotated[Path, typer.Argument(help="A TOML file of options, with those to vary under its grid table.")],
    out: Out,
    holdout: Annotated[str | None, typer.Option(metavar="DATE", help="Choose before it, and score from it on.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local processes. Default: one per core.")] = None,
    jumps: Annotated[str | None, typer.Option(metavar="FILE|real|splits", help="Answers about jumps.")] = None,
) -> None:
    """Run a grid of settings, and allow for the number of trials."""
    run = _run("sweep", grid, out=out, holdout=holdout, scheduler=scheduler, jobs=jobs, jumps=jumps)
    if failed := run.summary["failed"]:
        raise RunError(f"{len(failed)} cell(s) failed; the others are in the report")


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """Fail on a bad value before the numerical libraries load."""
    Settings.from_options(options)
    return options


def _run(job: str, *arguments: Any, out: Path | None, **options: Any) -> Any:
    if out is None:
        raise conformal_nt.InputError("--out DIR is needed, on the command line or in the config file")
    run = getattr(conformal_nt, job)(*arguments, out=out, **options)
    from conformal_nt.cli.run_summary import show_run

    show_run(run, Path(out))
    return run
