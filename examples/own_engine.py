"""Run the strategy in your own BacktestEngine, on bars from a catalog."""

import tempfile
from decimal import Decimal

from nautilus_trader.backtest import BacktestEngine, BacktestEngineConfig
from nautilus_trader.common import LoggerConfig, LogLevel
from nautilus_trader.execution import MakerTakerFeeModel
from nautilus_trader.model import AccountType, Money, OmsType, Venue
from nautilus_trader.persistence import ParquetDataCatalog

import conformal_nt
from conformal_nt.strategies import ConformalStrategy, ConformalStrategyConfig

with tempfile.TemporaryDirectory() as folder:
    conformal_nt.convert_bars(conformal_nt.simulate_bars(12, 600), folder)
    catalog = ParquetDataCatalog(folder)
    instruments, bars = catalog.instruments(), catalog.query_bars()

engine = BacktestEngine(BacktestEngineConfig(logging=LoggerConfig(stdout_level=LogLevel.ERROR)))
fees = MakerTakerFeeModel(Decimal("0.0005"), Decimal("0.0005"))
engine.add_venue(Venue("SIM"), OmsType.NETTING, AccountType.CASH, [Money.from_str("1000000 USD")], fee_model=fees)
for instrument in instruments:
    engine.add_instrument(instrument)
engine.add_data(bars)

config = ConformalStrategyConfig(
    instrument_ids=[instrument.id for instrument in instruments],
    capital=250_000,
    sizer="inverse-width",
    options={"top_k": 5, "cost_bps": 5},
)
strategy = ConformalStrategy(config)
engine.add_strategy(strategy)
engine.run()
strategy.raise_if_failed()  # the engine itself swallows a strategy's exceptions

for incident in strategy.incidents:  # such as an order that was refused, or filled late
    print(incident)
print(strategy.results().equity.tail(3))
engine.dispose()
