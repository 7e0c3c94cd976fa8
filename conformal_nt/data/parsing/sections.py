"""The tables in an export, among its titles, totals and disclaimers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from conformal_nt.data.parsing.columns import candidates, is_known, is_named_by_user
from conformal_nt.data.parsing.dates import looks_like_date
from conformal_nt.data.parsing.delimited import no_header, wrong_width
from conformal_nt.data.parsing.header import HEAD_ROWS, TICKER, header_row, is_figure, is_footer
from conformal_nt.data.parsing.meanings import BASIS_POINTS, PER_CENT
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import LINE, WIDTH, Table, distinct_names
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import ReadOptions

type Wanted = Callable[[Table], bool]

_PLAIN_DATE = r"^(?:\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3})[-/. ]\d|\d{8}$|[A-Z][a-z]{2} \d\d?, \d{4})"
_MOST_WORDS_OF_A_HEADING = 10
_SHORTS = r"shorts?(?: (?:positions?|holdings|sales|stocks|book|side|leg))?"
_SIDE = re.compile(rf"^\W*{_SHORTS}\b(?!.(?:term|duration))|sold short|short positions|^(?:removed|removals|deletions)")
_UNIT = re.compile(rf"(?:\bin |\()(?:{PER_CENT}|{BASIS_POINTS}|thousands|millions)")


@dataclass
class _Section:
    header: list[str]
    first: int
    """The place of its first row among the file's."""
    heading: str
    usual: list[str] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    remarks: dict[int, str] = field(default_factory=dict)


def the_table(lines: Table, options: ReadOptions, log: Loaded, is_wanted: Wanted) -> Table:
    """The one table among `lines` that `is_wanted`. Others are passed over with a note, and two are refused."""
    sections = _sections(lines, options)
    ends = [section.first - 1 for section in sections[1:]] + [len(lines.frame)]
    found = [(section, _table(lines, section, end)) for section, end in zip(sections, ends, strict=True)]
    found = [(section, table) for section, table in found if len(table.frame)] or found[:1]
    wanted = [(section, table) for section, table in found if is_wanted(table)] or found[:1]
    for section, table in found:
        if any(table is one for _, one in wanted):
            _refuse_telling_remarks(table, section, lines)
            _refuse_misfits(table, section, lines)
        else:
            log.note(f"In {lines.name}, the table at {_described(lines, section)} is not read.")

    (first_section, whole), *later = wanted
    for section, table in later:
        if table.names != whole.names or section.heading or _repeats_a_symbol(whole, table, options):
            raise InputError(
                f"{lines.name}: there are two tables that could be meant, at {_described(lines, first_section)} and "
                f"at {_described(lines, section)}. Keep one, or put their rows under one header."
            )
        whole = whole.holding(pl.concat([whole.frame, table.frame]))
    return whole.holding(whole.frame.drop(WIDTH, strict=False))


def is_of_a_statement(header: list[str]) -> bool:
    """Interactive Brokers starts each line with the name of its section, and then says whether it is a header."""
    return header[1:2] == ["Header"]


def _sections(lines: Table, options: ReadOptions) -> list[_Section]:
    head = [_texts(row) for row in lines.frame.select(lines.names).head(HEAD_ROWS).rows()]
    sections, follows_a_blank, last_filled = [_first_section(lines, head, options)], False, -1
    for place, row in _rows_to_look_at(lines, sections[0].first):
        section = sections[-1]
        section.usual = section.usual or _usual_row(lines, section.first)
        if any(row) and _is_header(row, section, options, follows_a_blank=follows_a_blank):
            heading = section.remarks.pop(last_filled, "")
            section.skipped += [last_filled] if heading else []
            sections.append(_Section(row, place + 1, heading))
        elif is_footer(row, section.usual):
            section.skipped.append(place)
        if text := _lone_text(row) or (row[0] if re.fullmatch(_SHORTS, row[0].lower()) and not all(row[:2]) else ""):
            section.remarks[place] = text
        follows_a_blank, last_filled = not any(row), place if any(row) else last_filled
    return sections


def _first_section(lines: Table, head: list[list[str]], options: ReadOptions) -> _Section:
    if (first := next((row for row in head if any(row)), None)) is None:
        raise InputError(f"{lines.name}: the file is empty")
    places = [at for at in range(len(head)) if _starts_a_table(head[at], head[at + 1 : at + 2], options)][:1]
    if not places and [looks_like_date(cell) for cell in first if cell] == [False, True, True]:
        return _Section(["symbol", "start", "end"], head.index(first), "")  # qlib's instruments have no header
    places = sorted(at for at in (*places, header_row(head)) if at is not None)
    if not places:
        raise no_header(lines.name, (lines.separator or ",").join(filter(None, first)))
    section = _Section(head[places[0]], places[0] + 1, "")
    for place, row in enumerate(head[: places[0]]):
        if text := _lone_text(row):
            section.heading = section.remarks[place] = text
    return section


def _rows_to_look_at(lines: Table, first: int) -> Iterator[tuple[int, list[str]]]:
    """Those with a plain date are data, and a long table has few others. Only the last of a run of them is given."""
    is_dated = pl.any_horizontal(pl.col(lines.names[:5]).str.contains(_PLAIN_DATE)).fill_null(False)
    rows = lines.frame.select(lines.names).with_row_index(LINE).slice(first)
    for place, *cells in rows.filter(~(is_dated & is_dated.shift(-1, fill_value=True))).iter_rows():
        yield place, _texts(cells)


def _usual_row(lines: Table, first: int) -> list[str]:
    """The fullest of a table's first rows."""
    rows = map(_texts, lines.frame.select(lines.names).slice(first, 3).rows())
    return max(rows, key=lambda row: (any(map(is_figure, row)), sum(map(bool, row))), default=[""])


def _starts_a_table(row: list[str], below: list[list[str]], options: ReadOptions) -> bool:
    names = _names_in(row, options)
    is_above_data = any(any(map(is_figure, one)) and _width(one) >= _width(row) > 1 for one in below)
    return is_of_a_statement(row) or names > 1 or (names == 1 and (len(row) == 1 or is_above_data))


def _is_header(row: list[str], above: _Section, options: ReadOptions, *, follows_a_blank: bool) -> bool:
    """Rows of data can hold usual names too, such as Stock or Low, so a header must also differ from them."""
    if row == above.header or is_of_a_statement(row):
        return True
    names, has_figures = _names_in(row, options), any(map(is_figure, above.usual))
    starts_with_a_key = any(candidates(row[:1], key, options) for key in ("symbol", "timestamp"))
    if not names or (any(map(TICKER.fullmatch, row)) and not starts_with_a_key):
        return False
    if names > 1:
        return has_figures or follows_a_blank
    return has_figures and follows_a_blank and is_known(row[0]) and sum(map(bool, row)) > 1


def _names_in(row: list[str], options: ReadOptions) -> int:
    """How many cells are names of columns, in a row that has no figure. LOW and OPEN may be tickers."""
    names = [cell for cell in row if is_known(cell) or is_named_by_user(cell, options)]
    if not names or any(map(is_figure, row)):
        return 0
    return len(names) if "".join(row).isupper() else sum(not (name.isupper() and len(name) <= 5) for name in names)


def _table(lines: Table, section: _Section, end: int) -> Table:
    names = distinct_names([*section.header, *[""] * (len(lines.names) - len(section.header))])
    place = pl.int_range(pl.len())
    frame = lines.frame.filter(place.is_between(section.first, end - 1), ~place.is_in(section.skipped))
    frame = frame.rename(dict(zip(lines.names, names, strict=True)))
    unused = [name for name in names[_width(section.header) :] if not frame[name].count()]
    return replace(lines, frame=frame.drop(unused), heading=section.heading)


def _refuse_misfits(table: Table, section: _Section, lines: Table) -> None:
    """A row with too few cells or too many may have them under the wrong names."""
    frame, width = table.frame, _width(section.header)
    if WIDTH in frame.columns and len(frame):
        given = max(lines.frame[WIDTH][max(section.first - 1, 0)], width)
        is_longer = pl.any_horizontal(False, *(pl.col(name).str.strip_chars() != "" for name in table.names[given:]))
        if len(misfits := frame.filter((pl.col(WIDTH) < width) | is_longer)):
            line = (table.separator or ",").join(_texts(misfits.select(table.names).row(0))[: misfits[WIDTH][0]])
            raise wrong_width(f"{table.name}, line {misfits[LINE][0]}", given, misfits[WIDTH][0], line)


def _refuse_telling_remarks(table: Table, section: _Section, lines: Table) -> None:
    """A line of text may say what the rows below it mean."""
    frame = table.frame
    for place, text in ({section.first - 1: section.heading} | section.remarks).items():
        words, leads_rows = text.lower(), len(frame) and lines.frame[LINE][place] < frame[LINE][-1]
        is_short, cells = len(words.split()) <= _MOST_WORDS_OF_A_HEADING, " ".join((*section.header, *section.usual))
        parts_accounts = place >= section.first and is_short and "account" in words
        gives_a_unit = is_short and _UNIT.search(words) and not re.search(f"{PER_CENT}|{BASIS_POINTS}", cells.lower())
        gives_a_side = _SIDE.search(words) and "long" not in words
        if gives_a_unit or (leads_rows and (gives_a_side or parts_accounts)):
            raise InputError(
                f"{table.name}: the line {text[:80]!r} may change what its rows mean. Put that into a column or a "
                "column's name, and delete the line."
            )


def _repeats_a_symbol(first: Table, second: Table, options: ReadOptions) -> bool:
    """Without dates, the two may be one list at two times."""
    symbol = candidates(first.names, "symbol", options)[:1]
    if not symbol or any(map(looks_like_date, first.frame.row(0))):
        return False
    return not set(first.frame[symbol[0]].drop_nulls()).isdisjoint(second.frame[symbol[0]])


def _described(lines: Table, section: _Section) -> str:
    return f"line {lines.frame[LINE][max(section.first - 1, 0)]} ({', '.join(filter(None, section.header[:4]))}, ...)"


def _width(row: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _lone_text(row: list[str]) -> str:
    filled = [cell for cell in row if cell]
    return filled[0] if len(filled) == 1 < len(row) and not is_figure(filled[0]) else ""


def _texts(cells: tuple[str | None, ...] | list[str | None]) -> list[str]:
    return [(cell or "").strip().strip("\ufeff") for cell in cells]
