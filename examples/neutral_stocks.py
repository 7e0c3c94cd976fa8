"""A market-neutral stock book: an index's members as of each date, with a cap on each sector."""

import polars as pl

import conformal_nt

bars = conformal_nt.simulate_bars(40, 900)
symbols, dates = bars["symbol"].unique().sort(), bars["timestamp"].unique().sort()

# Five stocks leave the index on one date, and five others take their places. An empty start or end is open.
universe = pl.DataFrame(
    {"symbol": symbols, "start": [None] * 35 + [dates[501]] * 5, "end": [dates[500]] * 5 + [None] * 35}
)
sectors = pl.DataFrame({"symbol": symbols, "sector": ["energy", "finance", "health", "technology"] * 10})

run = conformal_nt.compare(
    bars,
    selection="long-short",
    top_k=8,
    gross=2,
    universe=universe,
    groups=sectors,
    max_group_weight=0.6,
    buffer=1.5,
    tranches=3,
    sizers=["equal", "inverse-width"],
)
net = run.performance.filter(basis="net")
print(net.select("sizer", "sharpe", "beta", "avg_net_exposure", "long_return", "short_return", "ann_borrow_cost"))
print(run.verdict)
