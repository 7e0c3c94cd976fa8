"""A run's counts of repairs and fallbacks, as plain sentences."""

import re

# In order of how much each can change a result. `(s)` and `was/were` follow the count.
SENTENCES = {
    "changes_of_scale": "{} price jump(s) was/were taken as a split or a bad tick, so nobody gained or lost.",
    "jumps_left_out": "{} price jump(s) could not be told from a split, and was/were left out of the returns.",
    "adjusted_closes_corrected": "{} adjusted close(s) had a split or dividend wrong, and was/were corrected.",
    "closes_unknown": "{} close(s) could not be believed, and was/were treated as unknown.",
    "solver_failures_weighted_equally": "At {} rebalance(s) an optimiser found no solution, and held equal weights.",
    "histories_restated": "The vendor restated a symbol's history {} time(s).",
    "delistings": "{} symbol(s) stopped trading, and was/were treated as delisted.",
    "delistings_that_were_halts": "{} delisting(s) turned out to be a halt, and the move across it was booked.",
    "basket_members_without_a_label": "{} position(s) had no known outcome, and earned nothing.",
    "conflicting_rows_dropped": "{} row(s) disagreed with another for the same date and symbol, and was/were dropped.",
    "rebalances_in_cash": "At {} rebalance(s) no symbol qualified, so the book stayed in cash.",
    "orders_replaced_before_they_filled": "{} order(s) was/were still unfilled at the next rebalance, and replaced.",
    "predictions_without_a_bar": "{} prediction(s) had no bar on the same date, and was/were not used.",
    "late_or_repeated_bars": "{} bar(s) came late or twice, and was/were not used.",
    "splits_applied": "{} stated split(s) was/were applied.",
    "dividends_applied": "{} stated dividend(s) was/were applied.",
    "splits_already_in_prices": "{} stated split(s) was/were already in the prices, and not applied again.",
    "dividends_already_in_prices": "{} stated dividend(s) was/were already in the prices, and not applied again.",
    "missing_adj_close_filled": "{} missing adjusted close(s) was/were filled from the close and the last adjustment.",
    "missing_backadj_close_filled": "{} missing back-adjusted close(s) was/were filled from the close.",
    "missing_returns_from_closes": "{} missing return(s) was/were taken from the closes.",
    "rows_without_close_dropped": "{} row(s) had no close, and was/were dropped.",
    "rows_without_prediction_dropped": "{} row(s) had no prediction, and was/were dropped.",
    "bars_off_calendar_dropped": "{} bar(s) fell on a date when the exchange was closed, and was/were dropped.",
    "sessions_without_bars": "{} session(s) of the exchange had no bar at all.",
    "stray_dates": "{} date(s) had bars for too few symbols to be a session.",
    "sessions_a_rebalance_waited": "Rebalances waited {} session(s) in all for enough bars and forecasts.",
    "sizer_inputs_set_to_median": "For {} position(s) a sizer lacked a figure, and used the basket's median.",
    "unbounded_intervals": "{} interval(s) had too few past errors for a bound.",
    "crossed_bounds_repaired": "{} interval(s) had the lower bound above the upper, and was/were repaired.",
    "opens_unknown": "{} open(s) could not be believed, so any order filled at the close.",
    "opens_far_outside_range_unknown": "{} open(s) lay far outside the day's range, so any order filled at the close.",
    "non_positive_opens_unknown": "{} open(s) was/were zero or less, so any order filled at the close.",
    "non_positive_highs_unknown": "{} high(s) was/were zero or less, and treated as unknown.",
    "non_positive_lows_unknown": "{} low(s) was/were zero or less, and treated as unknown.",
    "highs_and_lows_swapped": "{} bar(s) had the high under the low, and the two were swapped.",
    "closes_outside_range": "{} close(s) lay outside the day's range, which was widened.",
    "opens_outside_range": "{} open(s) lay just outside the day's range, which was widened.",
    "zero_volumes": "{} bar(s) had no volume: a halt if the price stood still, and otherwise an unknown volume.",
    "volumes_unknown": "{} volume(s) was/were negative or not reported, and treated as unknown.",
    "midpoint_signs_removed": "{} close(s) had the minus sign that marks a quote's midpoint, which was removed.",
    "intraday_rows_combined": "{} intraday row(s) was/were merged into daily ones.",
    "repeated_rows_dropped": "{} row(s) repeated another exactly, and was/were dropped.",
    "other_bar_types_skipped": "{} other type(s) of bar in the catalog was/were skipped.",
    "empty_files_skipped": "{} empty file(s) was/were skipped.",
    "text_columns_skipped": "{} column(s) of text was/were skipped.",
    "unit_rows_skipped": "{} row(s) of units under the header was/were skipped.",
    "remark_lines_skipped": "{} line(s) of remarks was/were skipped.",
}
ORDER = {repair: place for place, repair in enumerate(SENTENCES)}


def repair_sentences(counts: dict[str, int]) -> list[str]:
    """`counts` is a summary's `repairs`, whose keys may start with the input's role.

    >>> for sentence in repair_sentences({"predictions.repeated_rows_dropped": 2, "delistings": 1}):
    ...     print(sentence)
    1 symbol stopped trading, and was treated as delisted.
    In the predictions, 2 rows repeated another exactly, and were dropped.
    """
    sentences = []
    for key, count in counts.items():
        role, _, repair = key.rpartition(".")
        form = SENTENCES.get(repair, f"{repair.replace('_', ' ').capitalize()}: {{}}.")
        form = re.sub(r"\((s)\)|was/(were)", r"\1\2", form) if count != 1 else re.sub(r"\(s\)|/were", "", form)
        sentence = form.replace("{}", f"{count:,}")
        if role not in ("", "bars"):
            sentence = f"In the {role.replace('_', ' ')}, {sentence[0].lower()}{sentence[1:]}"
        sentences.append((ORDER.get(repair, len(ORDER)), sentence))
    return [sentence for _, sentence in sorted(sentences)]
