"""The strategy in a user's own backtest engine and node."""

import os
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from nautilus_trader import model as m
from nautilus_trader.backtest import (
    BacktestDataConfig,
    BacktestEngineConfig,
    BacktestNode,
    BacktestRunConfig,
    BacktestVenueConfig,
)
from nautilus_trader.config import DataCatalogConfig
from nautilus_trader.execution import MakerTakerFeeModel
from nautilus_trader.persistence import ParquetDataCatalog
from nautilus_trader.trading import ImportableStrategyConfig, Strategy, StrategyConfig

import conformal_nt
from conformal_nt import InputError, RunError
from conformal_nt.state import pack
from tests.support.engines import (
    HOUR,
    SILENT,
    USD,
    VENUE,
    backtest,
    equities,
    events,
    ids_of,
    in_cents,
    strategy_for,
    trades,
)
from tests.support.markets import QUICK, only, rescaled

FEES = MakerTakerFeeModel(Decimal("0.0005"), Decimal("0.0005"))


@pytest.fixture(scope="module")
def bars(market):
    return in_cents(market)


def test_alone_with_opening_ticks_it_equals_its_column_of_a_comparison(bars):
    strategy = strategy_for(bars)
    cash, (held,) = backtest(bars, [strategy], events(bars, ticks=True), cash=1e6 + 100)
    strategy.raise_if_failed()
    run = conformal_nt.compare(bars, **QUICK)
    expected = only(run, "fills", "inverse-width").select(trades(strategy).columns).sort("timestamp", "symbol")
    assert trades(strategy).equals(expected.with_columns(pl.col("price").round(6)))
    assert held == strategy.trader.books["inverse-width"].ledger.positions
    assert cash - 100 == pytest.approx(only(run, "equity", "inverse-width")["cash"][-1], abs=0.05)


def test_with_bars_alone_it_fills_at_the_close_after_the_decision(bars):
    strategy = strategy_for(bars)
    backtest(bars, [strategy])
    strategy.raise_if_failed()
    days = [entry.day for entry in strategy.trader.journal.entries]
    following = {
        after for entry, after in zip(strategy.trader.journal.entries, days[1:], strict=False) if entry.targets
    }
    closes = {
        (day, symbol): close
        for day, symbol, close in bars.select(pl.col("timestamp").to_physical(), "symbol", "close").rows()
    }
    ordinary = [fill for fill in strategy.trader.journal.fills if fill.reason == "rebalance"]
    assert len(ordinary) > 50
    assert all(fill.day in following and fill.price == closes[fill.day, fill.symbol] for fill in ordinary)


def test_it_keeps_to_its_capital_and_leaves_another_strategys_position_alone(bars):
    class Holder(Strategy):
        def on_start(self):
            self.subscribe_bars(m.BarType.from_str(f"{ids_of(bars)[0]}-1-DAY-LAST-EXTERNAL"))

        def on_bar(self, bar):
            self.submit_order(self.order_factory.market(bar.bar_type.instrument_id, m.OrderSide.BUY, m.Quantity(77, 0)))
            self.unsubscribe_bars(bar.bar_type)

    alone, beside = (strategy_for(bars, capital=200_000, order_id_tag="C") for _ in range(2))
    backtest(bars, [alone])
    _, (ours, theirs) = backtest(bars, [beside, Holder(StrategyConfig(order_id_tag="H"))])
    assert theirs == {"S00": 77}
    assert ours == beside.trader.books["inverse-width"].ledger.positions
    assert trades(beside).equals(trades(alone))
    assert beside.trader.journal.marks[0].equity == 200_000


def test_a_dearer_venue_or_thin_bars_never_overdraw_it(bars):
    strategy = strategy_for(bars)
    backtest(bars, [strategy], events(bars.with_columns(volume=400.0)), fee="0.004")
    strategy.raise_if_failed()
    assert min(mark.cash for mark in strategy.trader.journal.marks) >= 0
    assert len(strategy.trader.journal.marks) > 300


def test_markets_that_close_at_different_hours_form_one_session_or_fail_loudly(bars):
    data = events(bars, close_hour=lambda symbol: 16 if symbol < "S05" else 21)
    together, patient, hasty = strategy_for(bars), strategy_for(bars, deadline_secs=6 * 3600), strategy_for(bars)
    backtest(bars, [together])
    backtest(bars, [patient], data)
    assert trades(patient).equals(trades(together))
    backtest(bars, [hasty], data)
    with pytest.raises(RunError, match="came after its session was decided: raise deadline_secs"):
        hasty.raise_if_failed()


def test_a_fill_at_a_stale_tick_is_an_error(bars):
    data = [event for event in events(bars, ticks=True) if isinstance(event, m.Bar) or event.ts_event < 948e15]
    strategy = strategy_for(bars)
    backtest(bars, [strategy], data, bar_execution=False)
    with pytest.raises(RunError, match="an old tick"):
        strategy.raise_if_failed()


def test_a_bad_tick_in_a_held_symbol_changes_neither_what_it_learns_nor_its_equity(bars):
    plain, ticked = strategy_for(bars), strategy_for(bars)
    backtest(bars, [plain])
    clean = plain.results()
    quiet = clean.positions.join(clean.fills, on="timestamp", how="anti").row(100, named=True)
    backtest(
        bars,
        [ticked],
        events(
            rescaled(bars, (pl.col("timestamp") == quiet["timestamp"]) & (pl.col("symbol") == quiet["symbol"]), 100)
        ),
    )
    run = ticked.results()
    assert run.repairs["repair"].to_list() == ["changes_of_scale"] * 2
    assert run.equity["equity"].to_list() == pytest.approx(clean.equity["equity"].to_list())
    assert run.intervals["upper"].to_list() == pytest.approx(clean.intervals["upper"].to_list())


@pytest.mark.parametrize(
    ("mishap", "error"),
    [(lambda: 1 / 0, ZeroDivisionError), (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt)],
)
def test_an_exception_or_ctrl_c_never_ends_as_a_successful_run(bars, tmp_path, mishap, error):
    class Unlucky:
        def weights(self, basket):
            mishap()
            return np.ones(len(basket))

    with pytest.raises(error, match=r"division|^$"):
        conformal_nt.compare(bars, sizers=[Unlucky()], out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_misspelt_config_field_is_refused(bars):
    with pytest.raises(InputError, match="no parameter 'top_k'"):
        strategy_for(bars, top_k=3)


def test_saving_and_loading_in_a_new_engine_continues_the_learning(bars):
    early = pl.col("timestamp") <= bars["timestamp"][bars.height // 2]
    whole, first, second = (strategy_for(bars, {"start": "2030-01-01"}) for _ in range(3))
    backtest(bars, [whole], events(bars.filter(pl.col("timestamp") < bars["timestamp"].max())))
    backtest(bars, [first], events(bars.filter(early)))
    second.on_load(first.on_save())
    backtest(bars, [second], events(bars.filter(~early, pl.col("timestamp") < bars["timestamp"].max())))
    assert pack(second.trader.get_state()) == pack(whole.trader.get_state())


def run_node(path, bars, add, start=None):
    catalog = ParquetDataCatalog(str(path))
    if not catalog.instruments():
        catalog.write_instruments(equities(bars))
        for part in bars.partition_by("symbol"):
            catalog.write_bars(events(part))
    config = BacktestRunConfig(
        [BacktestVenueConfig(str(VENUE), "NETTING", "CASH", ["1000000 USD"], base_currency=USD, fee_model=FEES)],
        [BacktestDataConfig(m.NautilusDataType.Bar, str(path), instrument_ids=[one.id for one in equities(bars)])],
        BacktestEngineConfig(logging=SILENT, catalogs=[DataCatalogConfig(str(path))]),
        raise_exception=True, dispose_on_completion=False, start=start,
    )  # fmt: skip
    node = BacktestNode([config])
    node.build()
    add(node, config.id)
    node.run()
    orders = len(node.get_engine_cache(config.id).orders_closed())
    node.dispose()
    return orders


def test_it_runs_from_an_importable_config_in_a_node_with_a_catalog(bars, tmp_path):
    path = "conformal_nt.strategies:ConformalStrategy"
    importable = ImportableStrategyConfig(
        path, f"{path}Config", {"instrument_ids": ids_of(bars), "capital": 1e6, "sizer": "score", "options": QUICK}
    )
    direct = strategy_for(bars, sizer="score")
    backtest(bars, [direct])
    assert (
        run_node(tmp_path, bars, lambda node, run: node.add_strategy_from_config(run, importable))
        == trades(direct).height
        > 50
    )


def test_history_warms_it_up_without_orders_and_a_bar_sent_again_at_the_seam_changes_nothing(bars, tmp_path):
    seam = bars["timestamp"].unique().sort().dt.epoch("ns")[300] + 21 * HOUR
    warmed, straight = strategy_for(bars, warmup_days=900), strategy_for(bars)
    run_node(tmp_path, bars, lambda node, run: node.add_strategy(run, warmed), start=seam)
    warmed.raise_if_failed()
    backtest(bars, [straight])
    for part in ("calibrator", "forecaster", "labels", "history", "schedule"):
        ours, theirs = (pack(getattr(one.trader.pipeline, part).get_state()) for one in (warmed, straight))
        assert ours == theirs
    assert warmed.trader.pipeline.counts["late_or_repeated_bars"] > 0
    assert trades(warmed)["timestamp"].dt.epoch("ns").min() > seam


def test_a_failure_that_nobody_asks_about_is_printed_and_the_programs_exit_hooks_run():
    script = (
        "import atexit, conformal_nt; atexit.register(print, 'hook'); from tests.support.engines import *\n"
        "bars = in_cents(conformal_nt.simulate_bars(5, 200))\n"
        "backtest(bars, [strategy_for(bars, warmup_days=30)])"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert "hook" in ended.stdout
    assert "asked for history" in ended.stderr


def test_asking_for_history_where_there_is_none_is_an_error(bars):
    strategy = strategy_for(bars, warmup_days=300)
    backtest(bars, [strategy])
    with pytest.raises((InputError, RunError), match="asked for history"):
        strategy.raise_if_failed()


def test_after_a_reset_it_runs_as_new(bars):
    once, twice = strategy_for(bars), strategy_for(bars)
    backtest(bars, [once])
    backtest(bars, [twice], runs=2)
    assert trades(twice).equals(trades(once))
    assert "late_or_repeated_bars" not in twice.results().summary["repairs"]


def test_with_quotes_it_buys_at_the_ask_and_sells_at_the_bid(bars):
    def quoted(tick):
        bid, ask = (m.Price(tick.price.as_double() + side, 2) for side in (-0.05, 0.05))
        return m.QuoteTick(tick.instrument_id, bid, ask, tick.size, tick.size, tick.ts_event, tick.ts_init)

    strategy = strategy_for(bars)
    backtest(
        bars, [strategy], [event if isinstance(event, m.Bar) else quoted(event) for event in events(bars, ticks=True)]
    )
    fills = strategy.results().fills.filter(reason="rebalance").join(bars, on=["timestamp", "symbol"])
    np.testing.assert_allclose(fills["price"], fills["open"] + 0.05 * fills["quantity"].sign())


def test_futures_instruments_are_sized_by_their_own_multipliers(bars):
    strategy = strategy_for(bars)
    backtest(bars, [strategy], futures=True)
    contracts = bars.select("symbol", multiplier=10).unique()
    run = conformal_nt.compare(bars.drop("open"), contracts=contracts, sizers="inverse-width", **QUICK)
    assert strategy.results().equity["equity"].to_list() == pytest.approx(run.equity["equity"].to_list(), abs=0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"selection": "long-short", "tranches": 2, "buffer": 1.5, "gross": 1.5},
        {"selection": "sign", "target_vol": 0.08},
        {"selection": "rank", "max_group_weight": 0.4, "groups": True, "universe": True},
    ],
    ids=lambda options: options["selection"],
)
def test_shorts_tranches_and_limits_give_the_equity_of_a_comparison(steady_market, options):
    bars = in_cents(steady_market.filter(pl.col("timestamp").rank("dense") <= 150))
    symbols = bars.select("symbol").unique().sort("symbol")
    if "groups" in options:
        groups = symbols.with_columns(group=pl.Series(["a", "b", "c"] * 4))
        options = options | {"groups": groups, "universe": bars.filter(pl.col("symbol") > "S02")["timestamp", "symbol"]}
    guesses = np.random.default_rng(0).normal(0, 0.004, bars.height)
    options = options | {"predictions": bars.select("timestamp", "symbol", prediction=guesses)}
    strategy = strategy_for(bars, options)
    _, (held,) = backtest(bars, [strategy], events(bars, ticks=True), cash=2e6, margin=True)
    ours, run = strategy.results(), conformal_nt.compare(bars, sizers="inverse-width", size_step=1, **QUICK | options)
    assert ours.weights.equals(run.weights)
    assert ours.equity["equity"].to_list() == pytest.approx(run.equity["equity"].to_list(), rel=1e-5)
    assert held == strategy.positions
    assert (ours.positions["quantity"].min() < 0) == (options["selection"] != "rank")


def test_a_feature_that_holds_the_future_stops_it_as_it_stops_a_comparison(bars):
    past = pl.col("close").pct_change(5).over("symbol")
    honest = bars.select("timestamp", "symbol", momentum=past)
    leaking = honest.with_columns(x7=pl.col("momentum").shift(-5).over("symbol"))
    strategies = [strategy_for(bars, {"features": features}) for features in (honest, leaking)]
    for strategy in strategies:
        backtest(bars, [strategy])
    strategies[0].raise_if_failed()
    with pytest.raises(InputError, match=r"'x7'.*holds the future"):
        strategies[1].raise_if_failed()
