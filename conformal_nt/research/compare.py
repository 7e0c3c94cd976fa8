"""`compare`: each sizer in the engine, on the same baskets and dates."""

from pathlib import Path
from typing import Unpack

import numpy as np

from conformal_nt.analysis.results import Results
from conformal_nt.assembly import make_trader
from conformal_nt.data.inputs import Inputs, describe_sources, require_contracts
from conformal_nt.data.intake import load_inputs
from conformal_nt.data.parsing.source import Source
from conformal_nt.data.survey import require_settled
from conformal_nt.engine.backtest import run_backtest
from conformal_nt.errors import InputError, option
from conformal_nt.market.jumps import in_doubt
from conformal_nt.pipeline.bounding import JournalBounds
from conformal_nt.progress import Progress, on_terminal, silent
from conformal_nt.report.run import Run, check_folder, make_run
from conformal_nt.research.replay import add_rivals, within_window
from conformal_nt.settings.keywords import RunKeywords
from conformal_nt.settings.run import DEFAULT_SIZERS, Settings
from conformal_nt.trading.plan import AccountTooSmall, capital_needed


def compare(
    bars: Source, *, out: str | Path | None = None, progress: Progress = on_terminal, **options: Unpack[RunKeywords]
) -> Run:
    """Backtest each sizer in NautilusTrader, net of costs, and test whether any is better.

    `options` are those of the command, as in `top_k=5, predictions=frame, sizers=["equal", MySizer()]`.
    """
    settings = Settings.from_options(options)
    check_folder(out, "compare")
    # The journal is let go here, before the page needs its own memory.
    summary, tables = run_comparison(load_inputs(bars, settings), progress).finish(describe_sources(bars, settings))
    return make_run("compare", summary, tables).saved(out)


def demo(*, out: str | Path | None = None, progress: Progress = on_terminal, **options: Unpack[RunKeywords]) -> Run:
    """`compare` on the 20 stocks that skfolio ships as an example."""
    from conformal_nt.data.sample import NOTICE, sample_bars

    settings, bars = Settings.from_options({"top_k": 5, **options}), sample_bars()
    check_folder(out, "demo")
    inputs = load_inputs(bars, settings)
    inputs.notes.append(NOTICE)
    return make_run("compare", *run_comparison(inputs, progress).finish(describe_sources(bars, settings))).saved(out)


def run_comparison(inputs: Inputs, progress: Progress = silent, *, bounds_losses: bool = True) -> Results:
    panel = inputs.panel
    assert panel
    inputs.settings = inputs.settings.replace(sizers=inputs.settings.sizers or DEFAULT_SIZERS)
    require_contracts(inputs)
    trader = make_trader(inputs)
    bounds = JournalBounds(trader, inputs.settings.risk_levels)
    sessions = within_window(panel, trader.market.listings, inputs, inputs.settings.holding_sessions)
    try:
        run_backtest(trader, panel, progress(sessions, len(panel.days), "Backtesting"))
    except AccountTooSmall as error:
        raise InputError(f"{error.message}, and the whole panel needs {option('cash', _most_needed(inputs))}") from None
    require_settled(in_doubt(trader.journal.jumps), panel.name, panel.futures)

    if bounds_losses:
        bounds.catch_up()
    results = Results(inputs, trader.pipeline, trader.journal, trader.instruments)
    results.add_books()
    add_rivals(results, progress)
    return results


def _most_needed(inputs: Inputs) -> float:
    panel, multipliers, settings = inputs.panel, inputs.multipliers, inputs.settings
    assert panel
    assert multipliers
    values = np.abs(panel.close) * np.array([multipliers[symbol] for symbol in panel.symbols])[panel.codes]
    dearest_basket = max(np.sort(values[rows])[-settings.top_k :].sum() for rows in panel.rows.values())
    return capital_needed(dearest_basket, settings.gross)
