"""The one place where settings become objects."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from conformal_nt.conformal import PRESETS, Calibrator, QuantileScore, preset
from conformal_nt.data.inputs import Inputs
from conformal_nt.days import day_of
from conformal_nt.errors import InputError, option
from conformal_nt.forecast.forecaster import Forecaster
from conformal_nt.forecast.history import History
from conformal_nt.forecast.ridge import RankToReturn, Ridge
from conformal_nt.forecast.walk_forward import Learner, WalkForward
from conformal_nt.market.jumps import JumpJudge
from conformal_nt.market.market import Market
from conformal_nt.pipeline.pipeline import Pipeline, UserData
from conformal_nt.pipeline.schedule import Schedule
from conformal_nt.pipeline.trader import Trader
from conformal_nt.pipeline.universe import Universe
from conformal_nt.plugins import load_plugin, plugin_name
from conformal_nt.settings.run import Settings
from conformal_nt.sizing.exposure import RiskBudget, VolatilityTarget
from conformal_nt.sizing.limits import Limits
from conformal_nt.sizing.portfolios import Portfolios
from conformal_nt.sizing.rule import SizingRule
from conformal_nt.sizing.selections import SELECTIONS
from conformal_nt.sizing.sizers import SIZERS, Sizer, allocator
from conformal_nt.trading.book import Book
from conformal_nt.trading.costs import Costs
from conformal_nt.trading.instruments import WHOLE, Instrument, Instruments
from conformal_nt.trading.plan import TradingRules

STOCK_BORROW_BPS, STOCK_MARGIN, FUTURES_MARGIN = 50.0, 0.25, 0.05


def make_trader(
    inputs: Inputs, instruments: Instruments | None = None, venue_cash: Callable[[], float] | None = None
) -> Trader:
    """A pipeline and a book for each sizer. A venue that is not our own simulation gives the last two arguments."""
    settings = inputs.settings
    if instruments is None:
        instruments = make_instruments(inputs)
    margin = maintenance_margin(settings, instruments.usual)
    if margin * settings.gross >= 1:
        raise InputError(
            f"{option('gross', settings.gross)} leaves less equity than {option('maintenance_margin', margin)}, so "
            "the book would be closed at once: lower one of them"
        )
    costs = Costs(
        settings.cost_bps / 1e4,
        settings.cost_per_unit,
        settings.min_fee,
        settings.half_spread_bps / 1e4,
        settings.impact,
    )
    rules = TradingRules(costs, settings.gross, settings.band, settings.max_volume_share, margin, venue_cash)
    pipeline = make_pipeline(inputs, instruments)
    books = [Book(sizer, settings.cash, instruments, rules) for sizer in pipeline.portfolios.rules]
    return Trader(pipeline, books, inputs.rate)


def maintenance_margin(settings: Settings, usual: Instrument) -> float:
    default = FUTURES_MARGIN if usual.settles_daily else STOCK_MARGIN
    return default if settings.maintenance_margin is None else settings.maintenance_margin


def usual_instrument(settings: Settings, *, futures: bool) -> Instrument:
    """The terms of a symbol that has none of its own."""
    borrow_bps = (0.0 if futures else STOCK_BORROW_BPS) if settings.borrow_bps is None else settings.borrow_bps
    step = _exact(settings.size_step) or (WHOLE if futures else None)
    return Instrument(size_step=step, settles_daily=futures, borrow_rate=borrow_bps / 1e4)


def make_instruments(inputs: Inputs) -> Instruments:
    usual = usual_instrument(inputs.settings, futures=inputs.futures)
    listed = {symbol: replace(usual, multiplier=size) for symbol, size in (inputs.multipliers or {}).items()}
    for symbol, given in inputs.terms.items():
        listed[symbol] = with_terms(listed.get(symbol, usual), given)
    for symbol, instrument in listed.items():
        if instrument.settles_daily and instrument.size_step and instrument.size_step % 1:
            raise InputError(f"futures trade in whole contracts, but {symbol} has a step of {instrument.size_step}")
    return Instruments(usual, listed)


def with_terms(instrument: Instrument, given: Mapping[str, Any]) -> Instrument:
    """`instrument`, changed by one row of `--instruments`."""
    return replace(
        instrument,
        size_step=_exact(given.get("size_step")) or instrument.size_step,
        min_notional=given.get("min_notional", instrument.min_notional),
        shortable=given.get("shortable", instrument.shortable),
        borrow_rate=given["borrow_bps"] / 1e4 if "borrow_bps" in given else instrument.borrow_rate,
    )


def make_pipeline(
    inputs: Inputs, instruments: Instruments, *, has_bars: bool = True, user_data: UserData | None = None
) -> Pipeline:
    """The pipeline reads the inputs' tables, unless `user_data` serves their rows."""
    settings, tables = inputs.settings, inputs.tables
    calibrator = make_calibrator(settings)
    fits_quantiles = isinstance(calibrator.score, QuantileScore) and not tables.has_quantiles
    market = make_market(inputs)
    schedule = Schedule(
        rule=settings.schedule or settings.horizon,
        sessions=settings.holding_sessions,
        start=day_of(settings.start) if settings.start else None,
        quorum=settings.quorum,
        follows_predictions=settings.schedule is None,
        tranches=settings.tranches,
        other_starts=settings.all_starts and bool(settings.sizers),
    )
    return Pipeline(
        user_data=user_data or tables,
        market=market,
        universe=Universe(market, lambda symbol: instruments[symbol].multiplier, settings.min_traded_value),
        history=History() if has_bars else None,
        forecaster=make_forecaster(settings, fits_quantiles),
        calibrator=calibrator,
        schedule=schedule,
        portfolios=make_portfolios(settings, instruments),
    )


def make_market(inputs: Inputs) -> Market:
    settings = inputs.settings
    judge = JumpJudge(settings.jump_policy, inputs.answers)
    return Market(judge, settings.delisting_return, keeps_traded_values=bool(settings.min_traded_value))


def make_portfolios(settings: Settings, instruments: Instruments) -> Portfolios:
    choice = settings.selection_in_force
    is_named = isinstance(choice, str) and choice in SELECTIONS
    selection = SELECTIONS[choice]() if is_named else load_plugin(choice, option("selection"), ("sides",), SELECTIONS)
    limits = Limits(
        settings.top_k, settings.gross, settings.max_weight, settings.max_group_weight, settings.max_leverage,
        balanced=getattr(selection, "balanced", False),
    )  # fmt: skip
    return Portfolios(
        selection,
        [_sizing_rule(sizer, settings, limits) for sizer in settings.sizers],
        top_k=settings.top_k,
        buffer=settings.buffer,
        tranches=settings.tranches,
        can_be_shorted=lambda symbol: instruments[symbol].shortable,
    )


def _sizing_rule(choice: Any, settings: Settings, limits: Limits) -> SizingRule:
    budget = target = None
    if isinstance(choice, str) and choice == "risk-budget":
        if settings.target_vol:
            raise InputError(
                f"risk-budget sets its own exposure, which {option('target_vol')} would undo: use one of them"
            )
        budget = RiskBudget(settings.horizon, settings.loss_budget, settings.breach_rate, settings.max_leverage)
    if settings.target_vol:
        most_gross = settings.gross * settings.max_leverage
        target = VolatilityTarget(settings.target_vol, most_gross, settings.sessions_per_year)
    sizer = make_sizer(choice, settings)
    return SizingRule(plugin_name(choice), sizer, limits, budget=budget, volatility_target=target)


def make_calibrator(settings: Settings) -> Calibrator:
    if isinstance(settings.calibrator, str) and settings.calibrator in PRESETS:
        return preset(
            settings.calibrator,
            settings.horizon,
            settings.coverage,
            refresh=settings.refresh,
            gamma=settings.gamma,
            score=settings.score,
            pools=settings.pools,
            level=settings.level,
            window=settings.pool_window,
            tail=settings.tail,
            levels=settings.levels,
            curve=settings.curve is not False,
        )
    own: Calibrator = load_plugin(settings.calibrator, option("calibrator"), ("issue",), PRESETS)
    if (own.horizon, own.coverage) != (settings.horizon, settings.coverage):
        raise InputError(
            f"{option('calibrator')} has horizon {own.horizon} and coverage {own.coverage}, "
            f"but the run has {settings.horizon} and {settings.coverage}"
        )
    if settings.tail not in ("both", own.tail) or settings.levels not in ((), own.levels):
        raise InputError(f"your own {option('calibrator')} sets its own tail and levels: give them to its constructor")
    return own


def make_sizer(choice: Any, settings: Settings) -> Sizer:
    """A fresh sizer from a name, an import path, a user's object or a skfolio optimiser."""
    if isinstance(choice, str) and choice in SIZERS:
        return SIZERS[choice](settings.horizon, settings.coverage)
    found = load_plugin(choice, option("sizers"), ("weights", "fit"), SIZERS)
    return found if hasattr(found, "weights") else allocator(found)


def make_forecaster(settings: Settings, fits_quantiles: bool) -> Forecaster:
    point, quantiles = _point_learner(settings), _quantile_learner(settings) if fits_quantiles else None
    return Forecaster(
        *(WalkForward(one, settings.min_train, settings.refit_every) if one else None for one in (point, quantiles))
    )


def _point_learner(settings: Settings) -> Learner | None:
    if settings.predictions is not None:
        return RankToReturn() if settings.prediction_kind == "score" else None
    if settings.model == "ridge":
        return Ridge()
    from conformal_nt.forecast.estimators import regressor  # scikit-learn takes most of a second to import

    return regressor(_estimator(settings.model, option("model"), ("ridge", "gbm")), settings.train_window)


def _quantile_learner(settings: Settings) -> Learner:
    from conformal_nt.forecast.estimators import quantile_regressors

    choice = _estimator(settings.quantile_model, option("quantile_model"), ("linear", "gbm"))
    return quantile_regressors(choice, settings.coverage, settings.train_window)


def _estimator(choice: Any, given_as: str, names: tuple[str, ...]) -> Any:
    return choice if isinstance(choice, str) and choice in names else load_plugin(choice, given_as, ("fit",), names)


def _exact(step: float | None) -> Decimal | None:
    """The step as it was written: 0.1, and not the float that is nearest to it."""
    return None if step is None else WHOLE if step == 1 else Decimal(repr(step)).normalize()
