"""Paper trading: a live node, its feed, and the account that outlasts them."""
