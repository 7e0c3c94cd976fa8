"""All that faces someone else's venue: its terms, the record of orders, reconciling, and `broker sync`."""
