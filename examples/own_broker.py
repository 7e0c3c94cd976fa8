"""Connect functions for Bybit's demo and Interactive Brokers' paper gateway.

Copy this file beside your account, and name a function in `broker connect`, as own_broker:bybit_demo. Running the file
contacts no broker: it shows the orders for holdings that you would trade by hand.
"""

import os
import tempfile
from pathlib import Path

from nautilus_trader.adapters import bybit
from nautilus_trader.adapters import interactive_brokers as ib
from nautilus_trader.live import LiveNodeBuilder, RoutingConfig
from nautilus_trader.model import InstrumentId

import conformal_nt

# Every symbol of your bars, and its instrument at the broker.
COINS = {"BTC": "BTCUSDT-LINEAR.BYBIT", "ETH": "ETHUSDT-LINEAR.BYBIT", "SOL": "SOLUSDT-LINEAR.BYBIT"}
STOCKS = {"AAPL": "AAPL.NASDAQ", "JPM": "JPM.NYSE", "SPY": "SPY.ARCA"}


def bybit_demo(builder: LiveNodeBuilder) -> dict[str, str]:
    both = {
        "product_types": [bybit.BybitProductType.LINEAR],
        "environment": bybit.BybitEnvironment.DEMO,
        "api_key": os.environ["BYBIT_DEMO_API_KEY"],
        "api_secret": os.environ["BYBIT_DEMO_API_SECRET"],
    }
    builder.add_data_client(None, bybit.BybitDataClientFactory(), bybit.BybitDataClientConfig(**both))
    builder.add_exec_client(None, bybit.BybitExecutionClientFactory(), bybit.BybitExecutionClientConfig(**both))
    return COINS


def ib_paper(builder: LiveNodeBuilder) -> dict[str, str]:
    ids = {InstrumentId.from_str(name) for name in STOCKS.values()}
    provider = ib.InteractiveBrokersInstrumentProviderConfig(load_ids=ids)
    both = {"host": "127.0.0.1", "port": 4002, "client_id": 11, "instrument_provider": provider}
    data = ib.InteractiveBrokersDataClientConfig(**both, market_data_type=ib.MarketDataType.DELAYED_FROZEN)
    execution = ib.InteractiveBrokersExecutionClientConfig(**both, account_id=os.environ["TWS_ACCOUNT"])
    every_exchange = RoutingConfig(default=True)
    builder.add_data_client(None, ib.InteractiveBrokersDataClientFactory(), data, every_exchange)
    builder.add_exec_client(None, ib.InteractiveBrokersExecutionClientFactory(), execution, every_exchange)
    return STOCKS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        account, bars, holdings = (Path(folder, name) for name in ("account.db", "bars.csv", "holdings.csv"))
        conformal_nt.simulate_bars(12, 600, churn=0).write_csv(bars)
        conformal_nt.paper_init(account, bars, sizer="inverse-width", top_k=5)
        holdings.write_text("Symbol,Quantity\nS00,40\nCash,250000\n")
        status = conformal_nt.paper_status(account, holdings=holdings)
        print(status.orders, "for an equity of", status.summary["holdings"]["equity"])
