"""A paper account with fresh bars, mirrored at the Python broker; and killing its syncs."""

import datetime
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from decimal import Decimal

import polars as pl

import conformal_nt
from tests.support.accounts import Feed
from tests.support.python_broker import Books

CONNECT = "tests.support.python_broker:connect"
CAPITAL = 100_000


def recent_market(symbols, sessions, ahead):
    """Every day is a session. The last is two days ago, once `ahead` more have been fed."""
    bars = conformal_nt.simulate_bars(symbols, sessions, seed=4, churn=0)
    last = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(2)
    back = sessions - pl.col("timestamp").rank("dense").cast(pl.Int64)
    return bars.with_columns(timestamp=pl.lit(last) - pl.duration(days=back)), sessions - 1 - ahead


def long_short_feed(folder, **options):
    """Two long and two short, with a rebalance at each of the sessions that are still to be fed."""
    bars, start = recent_market(8, 130, ahead=2)
    scores = pl.int_range(pl.len()).over("timestamp") + 3 * pl.col("timestamp").rank("dense")
    predictions = bars.select("timestamp", "symbol", prediction=(scores % 8 - 3.5) / 1000)
    folder.mkdir(exist_ok=True)
    predictions.write_parquet(folder / "predictions.parquet")
    options = {"selection": "long-short", "top_k": 2, "horizon": 1} | options
    return Feed(folder, bars, start=start, predictions=folder / "predictions.parquet", **options)


class Mirror:
    """The environment's PYTHON_BROKER must name `books`."""

    def __init__(self, feed, books):
        self.feed, self.account, self.books = feed, feed.account, Books(books)
        self.session = feed.dates.index_of(feed.options["start"])
        self.books.set(prices=self.closes)
        self.connect()

    def connect(self, capital=CAPITAL, **options):
        conformal_nt.broker_connect(self.account, CONNECT, capital=capital, **options)

    @property
    def closes(self):
        return dict(self.feed.bars.filter(timestamp=self.feed.dates[self.session]).select("symbol", "close").rows())

    @property
    def weights(self):
        return dict(
            conformal_nt.paper_status(self.account).orders.filter(pl.col("weight") != 0)["symbol", "weight"].rows()
        )

    def next_session(self):
        self.session += 1
        self.feed.send(self.session)
        self.books.set(prices=self.closes)

    def sync(self, **options):
        return conformal_nt.broker_sync(self.account, **{"send": True} | options)

    @property
    def summary(self):
        return conformal_nt.paper_status(self.account).summary["broker"]

    def stored(self, query):
        with closing(sqlite3.connect(self.account, timeout=30)) as connection:
            return connection.execute(query).fetchall()

    def faults(self):
        """Empty if the broker holds the newest targets, every fill is booked once, and no order was sent twice."""
        faults, orders = [], self.books.orders
        newest = (
            "SELECT symbol, quantity FROM broker_targets WHERE decision = (SELECT max(decision) FROM broker_targets)"
        )
        targets = {symbol: Decimal(quantity) for symbol, quantity in self.stored(newest) if Decimal(quantity)}
        if self.books.positions() != targets:
            faults.append(f"the broker holds {self.books.positions()}, and the targets are {targets}")
        made = Counter((fill["id"], Decimal(fill["quantity"]), fill["fee"]) for one in orders for fill in one["fills"])
        fills = self.stored("SELECT trade_id, quantity, fee FROM broker_fills")
        if (booked := Counter((name, Decimal(size), round(fee, 2)) for name, size, fee in fills)) != made:
            faults.append(f"fills not booked: {made - booked}; booked and not made: {booked - made}")
        faults += [
            f"{name} was sent twice" for name, times in Counter(one["id"] for one in orders).items() if times > 1
        ]
        # The same order under a new id would pass its target, however the positions end.
        aims = "SELECT id, t.quantity FROM broker_orders JOIN broker_targets t USING (decision, instrument)"
        aim, held = dict(self.stored(aims)), Counter()
        for order in orders:
            needed, quantity = Decimal(aim[order["id"]]) - held[order["symbol"]], Decimal(order["quantity"])
            if quantity * needed <= 0 or abs(quantity) > abs(needed):
                faults.append(f"{order['id']} was for {quantity} when {needed} was needed")
            held[order["symbol"]] += Decimal(order["filled"])
        return faults


def kill_syncs(mirror, kills, longest_delay, seed=0):
    """Kill running syncs at a moody broker, until that many are hit or one completes, and count the hits. Then settle.

    Four kills in five are timed from the process's first order, and the others from its start.
    """
    rng, hits, lag = random.Random(seed), 0, 3 * longest_delay + 1
    mirror.books.set(longest_delay=longest_delay)
    mirror.connect(report_lag=lag)
    command = [sys.executable, "-m", "conformal_nt", "broker", "sync", mirror.account, "--send"]
    intents = "SELECT count(*) FROM broker_orders"
    while hits < kills:
        before = mirror.stored(intents)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while hits % 5 < 4 and mirror.stored(intents) == before and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.1 * rng.choice((0.1, 1, 3)) if hits % 5 < 4 else 1.5))
            process.kill()
        assert process.returncode in (-9, 0, 3), f"a sync failed with {process.returncode}"
        hits += process.returncode < 0
        if process.returncode == 0:
            break
    mirror.books.set(longest_delay=0)
    while not mirror.sync().is_complete:
        time.sleep(longest_delay)
    mirror.books.catch_up()
    mirror.sync()
    return hits
