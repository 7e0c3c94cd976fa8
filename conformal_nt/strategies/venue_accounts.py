"""The accounts that a user's engine has for the strategy's instruments."""

import math
from collections.abc import Collection
from typing import Any

from nautilus_trader.model import AccountType

from conformal_nt.errors import InputError
from conformal_nt.settings.run import Settings

SHORTING_SELECTIONS = ("long-short", "sign")


class Accounts:
    """A broker that routes to several venues may have no account under their names. Its refusals then decide."""

    def __init__(self, cache: Any, instruments: Collection[Any]) -> None:
        self.cache, self.currency = cache, next(iter(instruments)).quote_currency
        self.venues = list(dict.fromkeys(instrument.id.venue for instrument in instruments))

    @property
    def can_borrow(self) -> bool:
        return not any(map(_is_cash_only, self._accounts()))

    def free_cash(self) -> float:
        """What a cash account has to spend; infinite where one balance does not limit the orders."""
        accounts = self._accounts()
        if len(accounts) != 1 or not _is_cash_only(accounts[0]):
            return math.inf
        return _amount(accounts[0].balance_free(self.currency))

    def require_fit(self, settings: Settings) -> None:
        for account in self._accounts():
            if account.base_currency not in (None, self.currency):
                raise InputError(
                    f"the account {account.id} is in {account.base_currency} and the instruments in {self.currency}: "
                    "the strategy cannot mix currencies"
                )
        if self.can_borrow:
            return
        if settings.selection in SHORTING_SELECTIONS:
            raise InputError(f"selection {settings.selection} sells short, which a CASH account cannot: use MARGIN")
        for option in ("gross", "max_leverage"):
            if (value := getattr(settings, option)) > 1 and settings.gross * settings.max_leverage > 1:
                raise InputError(f"{option} of {value:g} borrows money, which a CASH account cannot: use MARGIN")

    def require_capital(self, capital: float) -> None:
        if not (accounts := self._accounts()):
            return
        balance = sum(_amount(account.balance_total(self.currency)) for account in accounts)
        if capital > balance + 0.005:
            raise InputError(
                f"capital is {capital:,.2f}, and the account has only {balance:,.2f} {self.currency}. "
                "For leverage, use the option `gross`"
            )

    def _accounts(self) -> list[Any]:
        """Looked up each time, because the cache hands out copies."""
        found = (self.cache.account_for_venue(venue) for venue in self.venues)
        return list({account.id: account for account in found if account}.values())


def _is_cash_only(account: Any) -> bool:
    return account.account_type == AccountType.CASH and not account.allow_borrowing


def _amount(money: Any) -> float:
    return float(money.as_double()) if money else 0.0
