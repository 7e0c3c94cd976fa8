"""Compare the sizers on a folder of CSV files, one per symbol, as a vendor would deliver them."""

import tempfile
from pathlib import Path

import conformal_nt

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for (symbol,), bars in conformal_nt.simulate_bars(12, 900).group_by("symbol"):
        bars.drop("symbol").rename({"timestamp": "Date"}).write_csv(folder / f"{symbol}.csv", date_format="%m/%d/%Y")

    print(conformal_nt.check_bars(folder).per_symbol)
    run = conformal_nt.compare(folder, top_k=5, out="run")

print(run.performance.filter(basis="net").select("sizer", "sharpe", "max_drawdown"))
print(run.verdict)
