"""A paper account with a file that the test feeds."""

import polars as pl
from polars.testing import assert_frame_equal

import conformal_nt
from tests.support.markets import QUICK, only

START = 200
TABLES = ("intervals", "weights", "fills", "actions", "positions", "equity", "risk")


class Feed:
    def __init__(self, folder, bars, suffix="parquet", start=START, sizer="inverse-width", **options):
        folder.mkdir(exist_ok=True)
        self.bars, self.path, self.account, self.sizer = bars, folder / f"bars.{suffix}", folder / "account.db", sizer
        self.dates = bars["timestamp"].unique().sort()
        self.options = QUICK | {"start": self.dates[start]} | options
        self.write(self.through(start))
        self.first = conformal_nt.paper_init(self.account, self.path, sizer=sizer, **self.options)

    def through(self, session, table=None):
        return (self.bars if table is None else table).filter(pl.col("timestamp") <= self.dates[session])

    def write(self, bars):
        (bars.write_csv if self.path.suffix == ".csv" else bars.write_parquet)(self.path)

    def send(self, bars, **options):
        self.write(self.through(bars) if isinstance(bars, int) else bars)
        return conformal_nt.paper_run(self.account, **options)

    def backtest(self, bars, **changes):
        options = {name: value for name, value in self.options.items() if name != "deadline_hours"} | changes
        return conformal_nt.compare(bars, sizers=[self.sizer], **options)

    def assert_equals_backtest(self, bars, **changes):
        paper, tested = conformal_nt.paper_report(self.account), self.backtest(bars, **changes)
        for name in TABLES:
            tolerance = 1e-12 if name == "risk" else 0  # a backtest bounds its losses in blocks of sessions
            assert_frame_equal(paper.tables[name], only(tested, name, self.sizer), rel_tol=0, abs_tol=tolerance)

    @property
    def equity(self):
        return conformal_nt.paper_status(self.account).summary["equity"]
