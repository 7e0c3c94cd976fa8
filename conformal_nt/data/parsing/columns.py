"""The usual names of columns."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

# Letters and digits only, in lower case. Where a file has several, the earliest wins.
_USUAL = {
    "timestamp": "timestamp date datetime tradedate tradingdate tradingday sessiondate session tsevent observationdate "
    "pricedate asofdate datadate dlycaldt dtyyyymmdd datum fecha data timeopen opentime time gmttime localtime day "
    "dt ts ds unix snappedat 日期 交易日期",
    "time": "time",
    # CRSP's tickers change and are reused; its PERMNO does not.
    "symbol": "symbol permno ticker tickersymbol tic sym product asset instrument tscode code securitiescode security "
    "stock ric pair root secid uniqueid assetid instrumentid numeraiticker bloombergticker 代码 股票代码 isin name",
    "open": "open openprice openingprice opening pxopen priceopen openprc dlyopen eroffnung ouverture apertura "
    "开盘 开盘价",
    "high": "high highprice pxhigh pricehigh askhi dlyhigh hoch haut maximo 最高 最高价",
    "low": "low lowprice pxlow pricelow bidlo dlylow tief bas minimo 最低 最低价",
    "close": "close closeprice closingprice closing closelast priceclose pxlast settle settlement settlementprice "
    "settleprice last lastprice price prc dlyprc schluss schlusskurs cloture dernier cierre ultimo 收盘 收盘价",
    "volume": "volume vol totalvolume pxvolume sharestraded totaltradedquantity ttltrdqnty dlyvol volumen 成交量",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice adjustedclosingprice "
    "adjustmentclose adjprice adjustedprice adjusted",
    "return": "totalreturn return ret dlyret dailyreturn returns",
    "previous_close": "previousclose prevclose preclose priorclose precloseprice prevcloseprice 前收盘 前收盘价 昨收",
    "backadj_close": "backadjclose backadjustedclose backadjusted backadj",
    "contract": "contract contractmonth pricecontract",
    "split": "split splits splitfactor splitratio splitcoefficient",
    "applied_split": "stocksplits",
    "dividend": "dividend dividends divcash dividendamount exdividend cashdividend div",
    "delisting_return": "delistingreturn dlret delret",
    "delisting_delay": "delistingdelay",
    "prediction": "prediction predictions pred ypred yscore yhat forecast predicted predictedreturn score signal",
    "actual": "actual actuals ytrue realized realised actualreturn realizedreturn realisedreturn target y",
    "fold": "fold foldid cvfold",
    "q_lower": "qlower qlow qlo lowerquantile quantilelower",
    "q_upper": "qupper qhigh qhi upperquantile quantileupper",
    "value": "value close adjclose closeprice closingprice closelast pxlast last price rate yield rf riskfree level",
    "multiplier": "multiplier contractmultiplier pointvalue bigpointvalue pointsize mult contractsize",
    "size_step": "sizestep sizeincrement stepsize lotsize lot",
    "min_notional": "minnotional minimumnotional",
    "shortable": "shortable canshort borrowable canborrow isshortable",
    "borrow_bps": "borrowbps borrowfeebps",
    "start": "startdate start datefrom from entrydate entry dateadded added mbrstartdt "
    "validfrom effectivefrom fromdate indate ipodate datefirstadded",
    "end": "enddate end dateto to thru exitdate exit dateremoved removed ending mbrenddt "
    "validto effectiveto todate thrudate outdate delistingdate",
    "member": "member ismember inuniverse inindex active isactive included",
    "members": "tickers symbols members constituents",
    "action": "action change event changetype",
    "added": "add added adds addition additions addedticker tickeradded",
    "removed": "remove removed removes removal removals deleted deletes deletions dropped removedticker tickerremoved",
    "weight": "weight weights targetweight weightpct weightpercent weightbps pctweight percentweight portfolioweight",
    "sizer": "sizer book portfolio strategy",
    "quantity": "quantity qty qtyquantity shares sharesheld units position pos positionsize netposition netqty size "
    "contracts holding stuck stuckzahl anzahl bestand quantite cantidad quantidade",
    "side": "side direction longshort positionside ls",
    "market_value": "marketvalue mktval mktvalmarketvalue currentvalue positionvalue totalvalue value kurswert wert",
    "cash": "cash cashbalance",
    "currency": "currency ccy",
    "group": "group sector gicssector assetclass industry category class",
    "verdict": "verdict answer",
    "ignore": "",
}
USUAL_NAMES = {column: names.split() for column, names in _USUAL.items()}
_TICKERS_TOO = {"from", "to", "end", "book", "cash", "size", "pos", "add", "active", "included", "change"}
_KNOWN = {name for names in USUAL_NAMES.values() for name in names} - _TICKERS_TOO
_LETTERS = {"timestamp": "t", "symbol": "T", "open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}


@lru_cache(maxsize=1 << 16)
def spelling(name: str) -> str:
    """A name without its case, accents, punctuation, numbering or unit.

    >>> spelling("<Adj. Close>"), spelling("4. close"), spelling("Close (USD)"), spelling("Close (adj)")
    ('adjclose', 'close', 'close', 'closeadj')
    """
    plain = re.sub(r"^\s*\d+[a-z]?\. ", "", unicodedata.normalize("NFKD", name).lower())
    whole, bare = (re.sub(r"[\W_]", "", text) for text in (plain, re.sub(r"[(\[].*[)\]]", "", plain)))
    return bare if whole not in _KNOWN and bare in _KNOWN else whole


def is_known(name: str) -> bool:
    return spelling(name) in _KNOWN


def is_named_by_user(name: str, options: ReadOptions) -> bool:
    return any(spelling(pair.partition("=")[2]) == spelling(name) for pair in options.columns)


def is_index(name: str) -> bool:
    """Whether a column has no name of its own, like the row numbers that pandas saves."""
    return re.fullmatch(r"(unnamed|indexlevel|level)\d+|index|", spelling(name)) is not None


def candidates(names: Iterable[str], column: str, options: ReadOptions) -> list[str]:
    """The names that could mean `column`, likeliest first."""
    names = list(names)
    usual = USUAL_NAMES[column]
    for pair in options.columns:
        canonical, _, given = (part.strip() for part in pair.partition("="))
        if canonical not in USUAL_NAMES or not given:
            raise InputError(
                f"{option('columns')}: expected COLUMN=NAME with one of {', '.join(_USUAL)}; the value is {pair!r}"
            )
        if canonical == column:
            usual = [spelling(given), *usual]
    found = sorted((name for name in names if spelling(name) in usual), key=lambda name: usual.index(spelling(name)))
    # Single letters are tickers too, so they count only as a full set.
    if not found and {*"ohlc"} <= {*names} and _LETTERS.get(column) in names:
        return [_LETTERS[column]]
    return found


def match_columns(name: str, names: list[str], wanted: Iterable[str], options: ReadOptions) -> dict[str, str]:
    """The table's own name for each wanted column that it has."""
    matched = {}
    for column in wanted:
        found = candidates(names, column, options)
        if len(found) > 1 and spelling(found[0]) == spelling(found[1]):
            raise InputError(
                f"{name}: both {found[0].strip()!r} and {found[1].strip()!r} could be the {column} column; rename one"
            )
        if found:
            matched[column] = found[0]
    return matched


def missing_column(name: str, column: str, names: list[str]) -> InputError:
    shown = ", ".join(repr(other) for other in names[:12]) + (", ..." if len(names) > 12 else "")
    return InputError(f"{name}: no {column} column among {shown}. Name it with {option('columns', f'{column}=NAME')}.")
