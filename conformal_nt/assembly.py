"""The one place where settings become objects."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from conformal_nt.conformal import PRESETS, Calibrator, QuantileScore, preset
from conformal_nt.data.inputs import Inputs
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import day_of
from conformal_nt.errors import InputError
from conformal_nt.forecast.forecaster import Forecaster
from conformal_nt.forecast.history import History
from conformal_nt.forecast.ridge import RankToReturn, Ridge
from conformal_nt.forecast.walk_forward import Learner, WalkForward
from conformal_nt.pipeline.jumps import JumpJudge
from conformal_nt.pipeline.market import Market
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.pipeline.schedule import Schedule
from conformal_nt.pipeline.trader import Trader
from conformal_nt.plugins import load_plugin, plugin_name
from conformal_nt.settings.run import Settings
from conformal_nt.sizing.portfolios import Limits, Portfolios
from conformal_nt.sizing.sizers import SIZERS, Sizer, SizerParameters, allocator
from conformal_nt.trading.book import Book
from conformal_nt.trading.costs import Costs
from conformal_nt.trading.instruments import WHOLE, Instrument, Instruments
from conformal_nt.trading.plan import TradingRules


def make_trader(
    inputs: Inputs, instruments: Instruments | None = None, venue_cash: Callable[[], float] | None = None
) -> Trader:
    """A pipeline and a book for each sizer. A venue that is not our own simulation gives the last two arguments."""
    settings = inputs.settings
    if instruments is None:
        instruments = make_instruments(settings, inputs.multipliers, inputs.terms)
    costs = Costs(settings.cost_bps / 1e4, settings.cost_per_unit, settings.min_fee, settings.half_spread_bps / 1e4)
    rules = TradingRules(costs, settings.gross, settings.band, settings.max_volume_share, venue_cash)
    pipeline = make_pipeline(settings, inputs.tables)
    books = [Book(sizer, settings.cash, instruments, rules) for sizer in pipeline.portfolios.sizers]
    return Trader(pipeline, books, inputs.rate)


def make_instruments(
    settings: Settings, multipliers: Mapping[str, float] | None, terms: Mapping[str, Mapping[str, Any]]
) -> Instruments:
    """`multipliers` makes them futures, and `terms` holds the rows of `--instruments`."""
    step = WHOLE if multipliers else None
    usual = Instrument(size_step=_exact(settings.size_step) or step, settles_daily=bool(multipliers))
    listed = {symbol: replace(usual, multiplier=multiplier) for symbol, multiplier in (multipliers or {}).items()}
    for symbol, given in terms.items():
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


def make_pipeline(settings: Settings, tables: UserTables, *, has_bars: bool = True) -> Pipeline:
    calibrator = make_calibrator(settings)
    fits_quantiles = isinstance(calibrator.score, QuantileScore) and not tables.has_quantiles
    sizers = {plugin_name(choice): make_sizer(choice, settings) for choice in settings.sizers}
    limits = Limits(settings.top_k, settings.max_weight, settings.max_leverage, settings.gross)
    schedule = Schedule(
        rule=settings.schedule or settings.horizon,
        start=day_of(settings.start) if settings.start else None,
        quorum=settings.quorum,
        follows_predictions=settings.schedule is None,
    )
    return Pipeline(
        user_data=tables,
        market=Market(JumpJudge(settings.jumps, tables.declared_jumps), settings.delisting_return),
        history=History() if has_bars else None,
        forecaster=make_forecaster(settings, fits_quantiles),
        calibrator=calibrator,
        schedule=schedule,
        portfolios=Portfolios(sizers, limits),
        every_session=settings.all_starts and bool(sizers),
    )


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
        )
    own: Calibrator = load_plugin(settings.calibrator, "--calibrator", ("issue",), PRESETS)
    if (own.horizon, own.coverage) != (settings.horizon, settings.coverage):
        raise InputError(
            f"--calibrator has horizon {own.horizon} and coverage {own.coverage}, "
            f"but the run has {settings.horizon} and {settings.coverage}"
        )
    return own


def make_sizer(choice: Any, settings: Settings) -> Sizer:
    """A fresh sizer from a name, an import path, a user's object or a skfolio optimiser."""
    if isinstance(choice, str) and choice in SIZERS:
        budget = settings.loss_budget / settings.gross
        return SIZERS[choice](
            SizerParameters(settings.horizon, settings.coverage, budget, settings.breach_rate, settings.max_leverage)
        )
    found = load_plugin(choice, "--sizers", ("weights", "fit"), SIZERS)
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

    return regressor(_estimator(settings.model, "--model", ("ridge", "gbm")), settings.train_window)


def _quantile_learner(settings: Settings) -> Learner:
    from conformal_nt.forecast.estimators import quantile_regressors

    choice = _estimator(settings.quantile_model, "--quantile-model", ("linear", "gbm"))
    return quantile_regressors(choice, settings.coverage, settings.train_window)


def _estimator(choice: Any, option: str, names: tuple[str, ...]) -> Any:
    return choice if isinstance(choice, str) and choice in names else load_plugin(choice, option, ("fit",), names)


def _exact(step: float | None) -> Decimal | None:
    """The step as it was written: 0.1, and not the float that is nearest to it."""
    return None if step is None else WHOLE if step == 1 else Decimal(repr(step)).normalize()
